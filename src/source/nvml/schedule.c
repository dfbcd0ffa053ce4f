#include "source/nvml/schedule.h"

#define RETRY_MIN_MS (5 * SECOND_MS)
#define RETRIES_PER_PERIOD 12
#define PAUSE_MAX_MS MINUTE_MS

/* The median, so that one slow call stretches nothing. */
static double cost_ms(const struct nv_task *task)
{
    const int64_t *costs = task->costs_ns;
    int64_t low = MIN(costs[0], costs[1]), high = MAX(costs[0], costs[1]);

    return (double)MAX(low, MIN(high, costs[2])) / 1e6;
}

/* In whole cycles, rounded down: a period is a promise. */
static int64_t wished_period_ms(const struct nv_task *task, const struct nv_schedule *schedule)
{
    int64_t interval_ms = MAX(schedule->interval_ms, 1);
    int64_t period_ms = task->period_ms;

    if (task->outcome == NV_REFUSED)
        period_ms = MAX(period_ms, NV_REST_MS);
    else if (task->outcome == NV_FAULTED && period_ms > RETRY_MIN_MS)
        period_ms = MAX(period_ms / RETRIES_PER_PERIOD, RETRY_MIN_MS);
    return MAX(period_ms - period_ms % interval_ms, interval_ms);
}

/* The share that would use up the budget if the tasks now above `share` were held to it. */
static double fairer_share(const struct nv_schedule *schedule, double share,
                           const struct nv_task *tasks, size_t count)
{
    double left = NV_TIME_BUDGET, wished = 0;
    size_t costly = 0;

    FOR_EACH_OF(task, tasks, count) {
        double load = cost_ms(task) / (double)wished_period_ms(task, schedule);
        wished += load;
        if (load > share)
            costly++;
        else
            left -= load;
    }
    return wished > NV_TIME_BUDGET && costly > 0 ? left / (double)costly : 0;
}

void nv_schedule_begin(struct nv_schedule *schedule, int64_t cycle_ms, const struct nv_task *tasks,
                       size_t count)
{
    double share = 0, fairer;

    while ((fairer = fairer_share(schedule, share, tasks, count)) > share)
        share = fairer;
    schedule->cycle_ms = cycle_ms;
    schedule->share = share;
}

int64_t nv_schedule_next_ms(const struct nv_schedule *schedule, int64_t now_ms)
{
    int64_t missed = (now_ms - schedule->cycle_ms) / schedule->interval_ms;
    return schedule->cycle_ms + (missed + 1) * schedule->interval_ms;
}

int64_t nv_task_period_ms(const struct nv_task *task, const struct nv_schedule *schedule)
{
    int64_t wished_ms = wished_period_ms(task, schedule);

    if (schedule->share <= 0)
        return wished_ms;

    double stretched_ms = MIN(cost_ms(task) / schedule->share, (double)NV_STRETCH_MAX_MS);
    return MAX(wished_ms, (int64_t)stretched_ms);
}

bool nv_task_due(const struct nv_task *task, const struct nv_schedule *schedule)
{
    return task->last_ms == 0 ||
           schedule->cycle_ms - task->last_ms >= nv_task_period_ms(task, schedule);
}

void nv_task_ran(struct nv_task *task, const struct nv_schedule *schedule, enum nv_outcome outcome,
                 int64_t cost_ns)
{
    task->last_ms = schedule->cycle_ms;
    task->outcome = outcome;
    task->costs_ns[2] = task->costs_ns[1];
    task->costs_ns[1] = task->costs_ns[0];
    task->costs_ns[0] = cost_ns;
}

void nv_pause_extend(struct nv_pause *pause, int64_t now_ms, int64_t least_ms)
{
    pause->length_ms = MAX(least_ms, MIN(2 * pause->length_ms, PAUSE_MAX_MS));
    pause->until_ms = now_ms + pause->length_ms;
}
