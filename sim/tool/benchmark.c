/* A fixed amount of work, which takes longer on a slower GPU. */
#include "base/clock.h"
#include "sim/tool/host.h"
#include "sim/tool/lifecycle.h"

#define STEP_US 5000

/* Work that waits for memory loses nothing until the SMs fall below this share of their clock. */
#define MEMORY_BOUND_CLOCK 0.7

static int set_load(const struct request *request, struct node *node, char *percent,
                    struct error *err)
{
    struct request load = {
        .operands = {&percent, 1}, .gpu = request->gpu, .kind = request->kind, .name = "benchmark"};

    node_lock(node);
    int r = command_load(&load, node, err);
    if (r == 0)
        r = host_show(node, err);
    node_unlock(node);
    return r;
}

/* All wait for the slowest. */
static double speed(const struct request *request, struct node *node,
                    const struct selection *selection)
{
    double needed = request->kind && text_equal(request->kind, "memory") ? MEMORY_BOUND_CLOCK : 1;
    double slowest = 1;

    node_lock(node);
    FOR_EACH_OF(gpu, selection->gpus, selection->count)
        if (gpu_get(*gpu, MAX_GRAPHICS_CLOCK) > 0)
            slowest = MIN(slowest, (double)gpu_get(*gpu, GRAPHICS_CLOCK) /
                                       (double)gpu_get(*gpu, MAX_GRAPHICS_CLOCK) / needed);
    node_unlock(node);
    return slowest;
}

int command_benchmark(const struct request *request, struct node *node, struct error *err)
{
    struct selection selection;
    int64_t work_ms;
    int r;

    if (duration_parse(request->operands.words[0], &work_ms) < 0)
        return error_set(err, USAGE_ERROR, "the work is a duration, such as 2s");
    if ((r = select_gpus(node->state, request->gpu ? request->gpu : "all", &selection, err)) < 0 ||
        (r = set_load(request, node, "100", err)) < 0)
        return r;

    int64_t last_ns = clock_steady_ns();
    for (double left_ms = (double)work_ms; left_ms > 0;) {
        (void)usleep(STEP_US);
        int64_t now_ns = clock_steady_ns();
        left_ms -= speed(request, node, &selection) * (double)(now_ns - last_ns) / 1e6;
        last_ns = now_ns;
    }
    return set_load(request, node, "0", err);
}
