/* The node's own nvidia-smi, which only resets. It stands first in PATH, so that advice which is
 * followed on a simulated node cannot reach a real GPU. */
#include <strings.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "sim/tool/request.h"

/* From nvidia-smi(1). */
enum {
    SMI_BAD_ARGUMENT = 2,
    SMI_NOT_FOUND = 6,
    SMI_NO_DRIVER = 9,
    SMI_GPU_LOST = 15,
    SMI_OTHER_ERROR = 255,
};

static bool read_arguments(char **words, const char **ret_ids)
{
    bool reset = false;
    for (; words && *words; words++) {
        if (text_equal(*words, "-r") || text_equal(*words, "--gpu-reset"))
            reset = true;
        else if (text_equal(*words, "-i") && words[1])
            *ret_ids = *++words;
        else if (text_after(*words, "--id="))
            *ret_ids = text_after(*words, "--id=");
        else
            return false;
    }
    return reset;
}

static bool is_called(const struct gpu *gpu, unsigned index, const char *id)
{
    struct pci_address address;
    if (pci_parse(id, &address))
        return text_equal(PCI_NAME(address), PCI_NAME(gpu->address));
    return strcasecmp(id, gpu->uuid) == 0 || text_equal(id, phrase_format("%u", index).text);
}

/* Add the positions of the GPUs with this index, address or UUID; of all for NULL. */
static bool add_positions(const struct state *state, const char *id, struct buffer *positions)
{
    size_t before = positions->length;
    unsigned index = 0;
    FOR_EACH_OF(gpu, state->gpus, state->gpu_count) {
        if (gpu_is_listed(gpu) && (!id || is_called(gpu, index++, id))) {
            buffer_separate(positions, ",");
            buffer_printf(positions, "%td", gpu - state->gpus);
        }
    }
    return positions->length > before;
}

static int refuse(int status, const char *message)
{
    puts(message);
    return status;
}

int command_smi(const struct request *request, struct node *node, struct error *err)
{
    const char *ids = NULL;
    if (!read_arguments(request->operands.command, &ids))
        return refuse(SMI_BAD_ARGUMENT, "The simulated nvidia-smi knows only -r [-i ID,...]");
    if (node->state->conditions[NO_DRIVER])
        return refuse(SMI_NO_DRIVER, "The NVIDIA driver is not loaded");

    AUTO_BUFFER struct buffer positions = {0};
    AUTO_FREE char *copy = ids ? xstrdup(ids) : NULL;
    char *rest = copy;
    do {
        if (!add_positions(node->state, strsep(&rest, ","), &positions))
            return refuse(SMI_NOT_FOUND, "No devices were found");
    } while (rest);

    int r = command_reset(&(struct request){.gpu = positions.data, .if_free = true}, node, err);
    if (r < 0)
        return refuse(r == -ENODEV ? SMI_GPU_LOST : SMI_OTHER_ERROR, err->message);
    puts("All done.");
    return 0;
}
