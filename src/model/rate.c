#include "model/rate.h"

#define MARKS ARRAY_LEN((struct rate){0}.marks)

void rate_update(struct rate *rate, struct reading counter)
{
    if (!reading_valid(counter) || counter.taken_ms <= rate->now.ms)
        return;
    if (rate->now.ms && counter.value > rate->last)
        rate->now.risen += counter.value - rate->last;
    rate->now.ms = counter.taken_ms;
    rate->last = counter.value;

    int64_t spacing_ms = RATE_WINDOW_MS / (int64_t)(MARKS - 1);
    if (!rate->marks[0].ms || rate->now.ms - rate->marks[0].ms >= spacing_ms) {
        memmove(rate->marks + 1, rate->marks, (MARKS - 1) * sizeof(*rate->marks));
        rate->marks[0] = rate->now;
    }
}

struct rise rate_rise(const struct rate *rate)
{
    struct rate_mark start = rate->now;

    FOR_EACH(mark, rate->marks)
        if (mark->ms && rate->now.ms - start.ms < RATE_WINDOW_MS)
            start = *mark;
    return (struct rise){rate->now.risen - start.risen, rate->now.ms - start.ms};
}

double rise_per_minute(struct rise rise)
{
    return rise.count * (double)MINUTE_MS / (double)MAX(rise.span_ms, MINUTE_MS);
}
