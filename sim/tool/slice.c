/* Slicing GPUs into MIG instances. */
#include "sim/tool/request.h"

/* NVIDIA's MIG guide: the compute slices of each profile, and its eighths of the memory. */
static const unsigned memory_eighths[MAX_MIG_DEVICES + 1] = {
    [1] = 1, [2] = 2, [3] = 4, [4] = 4, [7] = 8};

/* The first GPU instance id of each profile, as nvidia-smi shows them on an A100. */
static const unsigned first_ids[MAX_MIG_DEVICES + 1] = {
    [1] = 7, [2] = 3, [3] = 1, [4] = 1, [7] = 0};

struct layout {
    unsigned sizes[MAX_MIG_DEVICES], count;
};

static int read_layout(const char *text, struct layout *ret_layout, struct error *err)
{
    struct layout layout = {0};
    unsigned slices = 0, eighths = 0;

    for (const char *next = text; !text_equal(text, "none"); next += strlen("1g,")) {
        unsigned size = (unsigned)(next[0] - '0');
        if (size > MAX_MIG_DEVICES || !memory_eighths[size] || next[1] != 'g' ||
            (next[2] && next[2] != ','))
            return error_set(err, USAGE_ERROR,
                             "\"%s\" is neither none nor a list of 1g, 2g, 3g, 4g and 7g", text);
        if ((slices += size) > MAX_MIG_DEVICES || (eighths += memory_eighths[size]) > 8)
            return error_set(err, USAGE_ERROR, "%s does not fit on one GPU", text);
        layout.sizes[layout.count++] = size;
        if (!next[2])
            break;
    }
    *ret_layout = layout;
    return 0;
}

static bool is_taken(const struct gpu *gpu, unsigned id)
{
    FOR_EACH_OF(mig, gpu->mig_devices, gpu->mig_count)
        if (mig->gpu_instance == id)
            return true;
    return false;
}

static unsigned free_id(const struct gpu *gpu, unsigned id)
{
    while (is_taken(gpu, id))
        id++;
    return id;
}

static void slice(struct gpu *gpu, const struct layout *layout)
{
    int64_t eighth = (gpu_get(gpu, MEMORY_TOTAL) / 8 / MEBIBYTE - 128) / 128 * 128 * MEBIBYTE;

    gpu_set(gpu, MIG_MODE, 1);
    gpu_set(gpu, PENDING_MIG_MODE, 1);
    gpu->mig_count = 0;
    gpu->slicings++;
    FOR_EACH_OF(size, layout->sizes, layout->count) {
        struct mig_device mig = {free_id(gpu, first_ids[*size]), 0, 14 * *size,
                                 eighth * memory_eighths[*size], 12 * MEBIBYTE * *size};
        gpu->mig_devices[gpu->mig_count++] = mig;
    }
}

int command_slice(const struct request *request, struct node *node, struct error *err)
{
    struct selection selection;
    struct layout layout;
    int r = read_layout(request->operands.words[0], &layout, err);
    if (r < 0 ||
        (r = select_gpus(node->state, request->gpu ? request->gpu : "all", &selection, err)) < 0)
        return r;
    FOR_EACH_OF(gpu, selection.gpus, selection.count) {
        if (!gpu_has(*gpu, MIG_MODE))
            return error_set(err, -ENOTSUP, "the %s has no MIG mode", (*gpu)->name);
        if ((*gpu)->process_count > 0)
            return error_set(err, -EBUSY, "GPU %s is in use; end its load first",
                             PCI_NAME((*gpu)->address));
        slice(*gpu, &layout);
    }
    return 0;
}
