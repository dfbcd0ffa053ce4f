/* schedule.h - when to ask what, so that watching does not disturb the work. Pure.
 *
 * Each task has the period that it wishes for. When all together would spend too long inside the
 * driver, whose one lock the GPUs' users need too, the costliest tasks get an equal share of what
 * the others leave. Times are the nominal times of cycles, so jitter never skips a turn. */
#pragma once

#include "base/clock.h"

#define NV_TIME_BUDGET 0.018 /* of wall time: 2%, less room for the calls outside any task */
#define NV_REST_MS (10 * MINUTE_MS)
#define NV_STRETCH_MAX_MS MINUTE_MS /* no task starves, even if that breaks the budget */

enum nv_outcome {
    NV_ANSWERED,
    NV_REFUSED, /* unsupported or denied: it rests */
    NV_FAULTED, /* a slow task comes back early, so that the fault's end is seen */
};

/* A task that is zero but for its period is due at once. */
struct nv_task {
    int64_t period_ms; /* 0 for every cycle */
    int64_t last_ms;
    enum nv_outcome outcome;
    int64_t costs_ns[3]; /* of its last runs */
};

struct nv_schedule {
    int64_t interval_ms; /* between cycles; 0 if there is only one */
    int64_t cycle_ms;    /* when the present cycle was due */
    double share;        /* of wall time that one task may take; 0 for no limit */
};

/* Begin the cycle that is due at `cycle_ms`, and share out the budget anew. */
void nv_schedule_begin(struct nv_schedule *schedule, int64_t cycle_ms, const struct nv_task *tasks,
                       size_t count);

/* When the next cycle is due: on the grid of the earlier ones, skipping any that were missed. */
int64_t nv_schedule_next_ms(const struct nv_schedule *schedule, int64_t now_ms);

bool nv_task_due(const struct nv_task *task, const struct nv_schedule *schedule);
void nv_task_ran(struct nv_task *task, const struct nv_schedule *schedule, enum nv_outcome outcome,
                 int64_t cost_ns);

/* The time between its runs, as things stand. */
int64_t nv_task_period_ms(const struct nv_task *task, const struct nv_schedule *schedule);

/* A time in which a struggling GPU is left alone. */
struct nv_pause {
    int64_t until_ms;
    int64_t length_ms; /* of the last one; set it to 0 once the GPU is well again */
};

/* Pause for `least_ms`, or twice as long as last time, up to a minute. */
void nv_pause_extend(struct nv_pause *pause, int64_t now_ms, int64_t least_ms);
