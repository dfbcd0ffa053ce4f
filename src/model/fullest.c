#include "model/fullest.h"

#include "model/gpu.h"

/* Until it is this old, a peak gives way only to its like; then also to nearly full memory. */
#define PEAK_LASTS_MS HOUR_MS
#define PEAK_EXPIRES_MS DAY_MS
#define NEARLY_FULL 0.8
#define ALIKE 0.99

static void note_holder(struct fullest *fullest, const struct process *process)
{
    struct memory_holder holder = {process->pid, process->uid, process->memory_bytes};

    TEXT_COPY(holder.name, process->name);
    FOR_EACH(place, fullest->holders)
        if (holder.bytes > place->bytes)
            holder = TAKE_AS(*place, holder);
}

/* Loading a model fills memory too, but not under load. */
static void note_rise(struct fullest *fullest, const struct gpu *gpu)
{
    const struct minute *last = &gpu->recent.minutes[1], *first = last;

    while (first < &gpu->recent.minutes[RECENT_MINUTES] && minute_is_busy(first + 1) &&
           minute_mean(first + 1, FIGURE_MEMORY_USED) < minute_mean(first, FIGURE_MEMORY_USED))
        first++;
    fullest->rising_ms = last->started_ms - first->started_ms;
    fullest->rising_from_bytes = minute_mean(first, FIGURE_MEMORY_USED);
    if (gpu->past.growth.span_ms > fullest->rising_ms) {
        fullest->rising_ms = gpu->past.growth.span_ms;
        fullest->rising_from_bytes = gpu->past.growth.from_bytes;
    }
}

void fullest_update(struct gpu *gpu, int64_t now_ms)
{
    struct fullest *fullest = &gpu->fullest;
    double used = gpu_value(gpu, SIGNAL_MEMORY_USED);
    int64_t age_ms = now_ms - fullest->taken_ms;
    bool full = used >= NEARLY_FULL * gpu_value(gpu, SIGNAL_MEMORY_TOTAL);

    if (!gpu_has(gpu, SIGNAL_MEMORY_USED) ||
        (used < ALIKE * fullest->used_bytes && age_ms < (full ? PEAK_LASTS_MS : PEAK_EXPIRES_MS)))
        return;
    *fullest = (struct fullest){now_ms, used};
    FOR_EACH_OF(process, gpu->processes, gpu->process_count)
        note_holder(fullest, process);
    note_rise(fullest, gpu);
}
