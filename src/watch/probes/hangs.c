/* hangs.c - notice that a probe is stuck, and decide whether a GPU or the driver is to blame. */
#include "watch/probes/slots.h"

#include <fcntl.h>
#include <sys/file.h>

/* How long the other GPUs get to answer before a hang is put down to the driver as a whole. */
#define SECOND_OPINION_MS (3 * SECOND_MS)

struct gpu *probe_stuck_gpu(const struct probes *probes, const struct probe *probe)
{
    if (probe->phase != PHASE_STUCK)
        return NULL;
    return inventory_find_or_add(probes->node, probe->stuck_in.gpu);
}

void probes_blame_hung_gpus(struct probes *probes)
{
    FOR_EACH(probe, probes->slots) {
        struct gpu *gpu = probe_stuck_gpu(probes, probe);
        if (gpu && gpu->state != GPU_LOST)
            inventory_mark_hung(probes->node, gpu, &probe->stuck_in.call);
    }
}

static bool overdue(const struct probes *probes, const struct probe_call *call)
{
    const struct config *config = probes->config;
    bool slow = call->patience == CALL_SLOW;

    /* Attaching may only be slow, and a GPU that is never given the time would never come up. */
    if (call->patience == CALL_ATTACHES) {
        const struct gpu *gpu = inventory_find(probes->node, call->gpu);
        slow = gpu && gpu->state == GPU_HUNG && text_equal(gpu->failure.name, call->call.name) &&
               !gpu->sampled_ms;
    }
    return probes->node->now.steady_ms - call->call.since_ms >
           (slow ? config->init_timeout_ms : config->call_timeout_ms);
}

void probe_check_deadline(struct probes *probes, struct probe *probe)
{
    struct driver *driver = &probes->node->driver;
    struct probe_call call;

    if (!probe_link_call(&probe->link, &call))
        return;
    if (overdue(probes, &call)) {
        probe->stuck_in = call;
        probe->stuck_ms = probes->node->now.steady_ms;
        probe_end(probe, PHASE_STUCK);
        return;
    }

    /* A failed initialisation returns at once, so a long one means that the driver is back. */
    bool long_init = call.patience == CALL_SLOW &&
                     probes->node->now.steady_ms - call.call.since_ms > PROBE_RETRY_MS;
    if (long_init && driver->state != DRIVER_HUNG && driver->state != DRIVER_RELEASED &&
        !probes_in_phase(probes, PHASE_STUCK))
        probes_set_driver(probes->node, DRIVER_STARTING, "");
    if ((driver->state == DRIVER_STARTING || driver->state == DRIVER_UP) &&
        !probes_in_phase(probes, PHASE_STUCK))
        driver->failure = call.call;
}

void probe_blame_driver(struct probes *probes, const struct probe *probe)
{
    struct node *node = probes->node;
    struct driver *driver = &node->driver;
    bool all_stuck = node->telemetry.stuck_probes == PROBES_MAX;
    int64_t patience_ms = MIN(SECOND_OPINION_MS, probes->config->call_timeout_ms);

    if ((driver->state != DRIVER_UP && driver->state != DRIVER_STARTING) ||
        (probes->last_cycle_ms >= probe->stuck_ms && !all_stuck))
        return;
    if (node->now.steady_ms - probe->stuck_ms < patience_ms && !all_stuck) {
        driver->failure = probe->stuck_in.call;
        return;
    }
    probes_set_driver(node, DRIVER_HUNG, "");
    driver->failure = probe->stuck_in.call;
    driver->down_since_ms = driver->failure.since_ms;
}

bool probes_adopt_if_stuck(struct probes *probes, int beacon_fd)
{
    struct probe *probe = probes_in_phase(probes, PHASE_NONE);
    struct probe_call call;

    if (!probe || !probe_beacon_peek(beacon_fd, &call) || !overdue(probes, &call))
        return false;
    *probe = (struct probe){probes,           PHASE_STUCK,
                            .stuck_in = call, .stuck_ms = probes->node->now.steady_ms,
                            .adopted = true,  .beacon_fd = fcntl(beacon_fd, F_DUPFD_CLOEXEC, 0)};
    return true;
}

/* It holds a lock on its beacon for as long as it lives. */
void probe_check_adopted(struct probe *probe)
{
    struct probe_call call;

    if (flock(probe->beacon_fd, LOCK_SH | LOCK_NB) < 0 &&
        probe_beacon_peek(probe->beacon_fd, &call) &&
        call.call.since_ms == probe->stuck_in.call.since_ms)
        return;
    cleanup_fd(&probe->beacon_fd);
    *probe = (struct probe){0};
}
