/* Making a node. Clients may run as any user or without capabilities, so what they write to is
 * open to all; the directory around the node is what keeps others out. */
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "sim/tool/host.h"
#include "sim/tool/lifecycle.h"
#include "sim/tool/models.h"
#include "sim/tool/playback.h"

#define DEFAULT_UPTIME_SECONDS 86400
/* For a capture that names no version. */
#define FALLBACK_DRIVER "580.105.08"

static bool add_link(struct gpu *gpu, unsigned long peer)
{
    int64_t link = gpu_get(gpu, NVLINK_COUNT);
    if (link == MAX_NVLINKS)
        return false;
    gpu->peers[link] = (unsigned char)(peer + 1);
    gpu_set(gpu, NVLINK_COUNT, link + 1);
    if (!gpu_get(gpu, NVLINK_VERSION))
        gpu_set(gpu, NVLINK_VERSION, NVML_NVLINK_VERSION_3_1);
    return true;
}

/* These links replace all that the profile has, and its switches. */
static int wire(struct state *state, const char *pairs, struct error *err)
{
    state->switch_count = 0;
    FOR_EACH_OF(gpu, state->gpus, state->gpu_count) {
        gpu_set(gpu, NVLINK_COUNT, 0);
        gpu_set(gpu, NVLINK_SWITCH_LINKS, 0);
    }
    for (char *end; *pairs; pairs = end + (*end == ',')) {
        unsigned long a = strtoul(pairs, &end, 10),
                      b = *end == '-' ? strtoul(end + 1, &end, 10) : a;
        if (a == b || MAX(a, b) >= state->gpu_count || !add_link(&state->gpus[a], b) ||
            !add_link(&state->gpus[b], a))
            return error_set(err, USAGE_ERROR,
                             "--nvlinks takes pairs of this node's GPUs, such as 0-1,2-3, and at "
                             "most %d links on each",
                             MAX_NVLINKS);
    }
    return 0;
}

static int number_devices(struct state *state, const char *first_minor, struct error *err)
{
    int64_t first = 0;

    int r = read_number(first_minor, "--first-minor", 0, state->gpu_count - 1, &first, err);
    for (unsigned i = 0; r == 0 && i < state->gpu_count; i++)
        gpu_set(&state->gpus[i], MINOR_NUMBER, (first + i) % state->gpu_count);
    return r;
}

static int describe(const struct request *request, struct state *state, struct error *err)
{
    int64_t gpu_count = 0;
    if (request->capture && (request->profile || request->gpus))
        return error_set(err, USAGE_ERROR,
                         "--capture decides the GPUs; leave out --profile and --gpus");
    int r = read_number(request->gpus, "--gpus", 1, MAX_GPUS, &gpu_count, err);
    if (r < 0)
        return r;
    state->next_pid = FIRST_INVENTED_PID;
    r = request->capture ? capture_build(state, request->capture, err)
                         : profile_build(state, request->profile ? request->profile : "hgx-h100",
                                         (unsigned)gpu_count, err);
    if (r < 0 || (request->nvlinks && (r = wire(state, request->nvlinks, err)) < 0))
        return r;
    if (request->first_minor && (r = number_devices(state, request->first_minor, err)) < 0)
        return r;
    if (read_driver(state->driver, &state->driver_number, err) < 0)
        TEXT_COPY(state->driver, FALLBACK_DRIVER);
    r = read_driver(request->driver ? request->driver : state->driver, &state->driver_number, err);
    if (r == 0 && request->driver)
        TEXT_COPY(state->driver, request->driver);
    return r;
}

static void finish_gpu(struct gpu *gpu)
{
    for (enum property property = AER_CORRECTABLE; property < PROPERTY_COUNT; property++)
        gpu_set(gpu, property, gpu_get(gpu, property));
    memcpy(gpu->rest, gpu->now, sizeof gpu->rest);
    gpu->generation = 1;
    gpu->counted_ns = wall_clock_ns();
    gpu->initialised = gpu_get(gpu, PERSISTENCE);
}

static void finish(struct state *state)
{
    TEXT_COPY(state->installed, state->driver);
    TEXT_COPY(state->vendor, "gpukeel-sim");
    state->owner = geteuid();
    state->generation = 1;
    FOR_EACH_OF(gpu, state->gpus, state->gpu_count) {
        finish_gpu(gpu);
        if (gpu_get(gpu, PERSISTENCE))
            state->persistenced = state->persistenced_at_rest = PERSISTENCED_RUNNING;
    }
}

static int claim_directory(const char *directory, struct error *err)
{
    int r = directory_create(directory, 0755, err);
    if (r < 0)
        return r;
    AUTO_DIR DIR *listing = opendir(directory);
    if (!listing)
        return error_set(err, -errno, "open %s: %m", directory);
    for (struct dirent *entry; (entry = readdir(listing));)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            return error_set(err, -ENOTEMPTY,
                             "%s is not empty; a node needs a directory of its own", directory);
    return 0;
}

/* A script, since a search of PATH would pass over a broken link and find the real one. */
static void install_smi(struct tree *tree)
{
    AUTO_FREE char *self = path_beside_program("gpukeel-sim");
    tree_enter(tree, "../bin");
    tree_link(tree, ".gpukeel-sim", "%s", self);
    tree_put(tree, "nvidia-smi", "%s",
             "#!/bin/sh\nbin=$(dirname \"$0\")\n"
             "exec \"$bin/.gpukeel-sim\" nvidia-smi --node \"$bin/..\" -- \"$@\"\n");
    tree_set_mode(tree, "nvidia-smi", 0755);
}

static int lay_out(const struct node *node, struct error *err)
{
    struct tree tree = {node, err};
    tree_enter(&tree, ".");
    install_smi(&tree);
    tree_enter(&tree, "../state");
    tree_enter(&tree, "..");
    tree_put(&tree, "gpukeel.conf", "%s", "");
    tree_set_mode(&tree, ".", 01777); /* for the agent's socket */
    tree_set_mode(&tree, "state", 0777);
    return tree.status;
}

static int populate(struct node *node, int64_t uptime, struct error *err)
{
    struct tree tree = {node, err, lay_out(node, err)};
    tree_enter(&tree, "dev");
    tree_enter(&tree, "var/log");
    tree_enter(&tree, "proc");
    tree_set_mode(&tree, ".", 01777);
    int r = tree.status;
    if (r == 0)
        r = boot_begin(node, uptime, err);
    if (r < 0)
        return r;
    fabric_manager_start(node);
    FOR_EACH_OF(gpu, node->state->gpus, node->state->gpu_count)
        FOR_EACH_OF(process, gpu->processes, gpu->process_count)
            if ((r = process_show(node, gpu, process, NULL, err)) < 0)
                return r;
    return host_show(node, err);
}

/* All but the magic and the lock, and only the GPUs in use, so that the file stays sparse. */
static void copy_state(struct state *target, const struct state *source)
{
    size_t start = offsetof(struct state, hostname), end = offsetof(struct state, event_count);
    memcpy((char *)target + start, (const char *)source + start, end - start);
    memcpy(target->gpus, source->gpus, source->gpu_count * sizeof *source->gpus);
}

static int create_from_recording(const struct request *request, const char *directory,
                                 struct node *node, struct error *err)
{
    AUTO(tape_free) struct tape tape = {0};
    if (request->capture || request->profile || request->gpus || request->driver ||
        request->uptime || request->nvlinks || request->first_minor || request->charge_costs)
        return error_set(err, USAGE_ERROR, "--recording decides all of the node; give it alone");
    int r = tape_read(request->recording, &tape, err);
    if (r < 0 || (r = claim_directory(directory, err)) < 0)
        return r;
    if ((r = node_create(node, directory)) < 0)
        return error_set(err, r, "create a node in %s: %m", directory);
    r = lay_out(node, err);
    return r < 0 ? r : playback_install(node, &tape, err);
}

int create_node(const struct request *request, const char *directory, struct node *node,
                struct error *err)
{
    if (request->recording)
        return create_from_recording(request, directory, node, err);

    /* Described first, so that a mistake leaves nothing behind. */
    AUTO_FREE struct state *draft = NEW(struct state);
    int64_t uptime = DEFAULT_UPTIME_SECONDS;
    int r = read_number(request->uptime, "--uptime", 0, MAX_UPTIME_SECONDS, &uptime, err);
    if (r < 0 || (r = describe(request, draft, err)) < 0 ||
        (r = claim_directory(directory, err)) < 0)
        return r;
    draft->charge_costs = request->charge_costs;
    finish(draft);
    r = node_create(node, directory);
    if (r < 0)
        return error_set(err, r, "create a node in %s: %m", directory);
    copy_state(node->state, draft);
    return populate(node, uptime, err);
}

int command_create(const struct request *request, struct node *node, struct error *err)
{
    return create_node(request, request->operands.words[0], node, err);
}
