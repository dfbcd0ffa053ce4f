#include "watch/clearing.h"

#include "judge/outcome.h"
#include "judge/rules/readings.h"

bool clearing_can_observe(const struct incident *incident, const struct gpu *gpu,
                          const struct node *node, const struct policy *policy,
                          const struct assessment *assessment)
{
    return (gpu || !incident->of_one_gpu) &&
           judge_outcome(assessment, node, &incident->finding, gpu) == OUTCOME_CLEAR;
}

void clearing_count_time(struct incident *incident, const struct gpu *gpu,
                         const struct policy *policy, int64_t elapsed_ms)
{
    const bool loaded = !gpu || gpu_is_busy(gpu, policy);

    if (loaded)
        incident->loaded_ms += MIN(elapsed_ms, MINUTE_MS);
    if (loaded || incident->finding.clearing != CLEARS_UNDER_LOAD)
        incident->clean_ms += MIN(elapsed_ms, MINUTE_MS);
}

static bool is_on_another(const struct node *node, const struct event *event, const struct gpu *gpu)
{
    const struct gpu *named = node_gpu_at(node, event->pci);

    return gpu && named && named != gpu;
}

/* The driver shuts an idle GPU down when persistence is off. That clears its counters, and mends
 * nothing. */
static bool was_only_shut_down(const struct gpu *gpu, int64_t since_wall_ms)
{
    return gpu->past.restarted_wall_ms >= since_wall_ms && gpu->past.reset_wall_ms < since_wall_ms;
}

static bool reset_since(const struct incident *incident, const struct gpu *gpu,
                        const struct node *node)
{
    const int64_t evidence_ms = incident->finding.last_wall_ms;

    if (!text_equal(incident->boot_id, node->host.boot_id) ||
        node->driver.loaded_wall_ms > (evidence_ms ?: incident->seen_wall_ms))
        return true;

    /* What the GPU itself shows goes away only with a reset or a shutdown. A log can also be lost.
     */
    if (!evidence_ms)
        return !gpu || !was_only_shut_down(gpu, incident->seen_wall_ms);
    FOR_EACH_OF(other, node->gpus, node->gpu_count)
        if ((!gpu || other == gpu) && other->past.reset_wall_ms > evidence_ms)
            return true;

    /* If the log still holds the fault, its rule is quiet because it has seen the recovery. */
    FOR_EACH_OF(tally, node->events.tallies, node->events.tally_count)
        if (tally->first.code == incident->finding.code &&
            !is_on_another(node, &tally->first, gpu) &&
            llabs(tally->last_wall_ms - evidence_ms) < SECOND_MS)
            return true;
    return false;
}

bool clearing_is_met(const struct incident *incident, const struct gpu *gpu,
                     const struct node *node, const struct policy *policy)
{
    switch (incident->finding.clearing) {
    case CLEARS_WHEN_QUIET: {
        /* Single looks watch no time, so for them the calendar has to do. */
        int64_t quiet_ms = node->origin == ORIGIN_WATCHED
                               ? incident->clean_ms
                               : node->now.wall_ms - incident->seen_wall_ms;
        return quiet_ms >= policy_ms(policy, THRESHOLD_QUIET);
    }
    case CLEARS_UNDER_LOAD:
        return incident->clean_ms > 0 && incident->clean_ms >= policy_ms(policy, THRESHOLD_PROVING);
    case CLEARS_AFTER_RESET:
        return reset_since(incident, gpu, node);
    case CLEARS_WHEN_REPLACED:
        return false;
    default:
        return true;
    }
}
