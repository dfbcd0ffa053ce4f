#include "model/fullest.h"

#include "model/gpu.h"

#include <math.h>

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

json_t *fullest_to_json(const struct fullest *fullest, struct instant now)
{
    json_t *holders = json_array();

    FOR_EACH(holder, fullest->holders)
        if (holder->pid)
            json_push(holders,
                      json_pack("{si si sI so}", "pid", holder->pid, "uid", holder->uid, "bytes",
                                (json_int_t)holder->bytes, "name", json_text(holder->name)));
    return json_pack("{so sI so sI sI}", "time",
                     json_time(now.wall_ms - (now.steady_ms - fullest->taken_ms)), "used_bytes",
                     (json_int_t)fullest->used_bytes, "holders", holders, "rising_ms",
                     (json_int_t)fullest->rising_ms, "rising_from_bytes",
                     (json_int_t)fmax(fullest->rising_from_bytes, 0));
}

struct fullest fullest_from_json(const json_t *json, struct instant now)
{
    const json_t *holders = json_object_get(json, "holders");
    struct fullest fullest = {
        .taken_ms = now.steady_ms - MAX(now.wall_ms - json_get_time(json, "time"), 0),
        .used_bytes = (double)json_get_integer(json, "used_bytes"),
        .rising_ms = json_get_integer(json, "rising_ms"),
        .rising_from_bytes = (double)json_get_integer(json, "rising_from_bytes"),
    };

    FOR_EACH(holder, fullest.holders) {
        const json_t *kept = json_array_get(holders, (size_t)(holder - fullest.holders));

        *holder = (struct memory_holder){(int32_t)json_get_integer(kept, "pid"),
                                         (int32_t)json_get_integer(kept, "uid"),
                                         json_get_integer(kept, "bytes")};
        TEXT_COPY(holder->name, json_get_text(kept, "name"));
    }
    return fullest;
}
