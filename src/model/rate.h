/* rate.h - how fast a counter has been rising, over about the last minute. */
#pragma once

#include "base/clock.h"
#include "model/signal.h"

#define RATE_WINDOW_MS MINUTE_MS

/* A zeroed rate has seen nothing. */
struct rate {
    double last; /* the counter itself */

    /* The sum of all its rises: now, and at up to four earlier moments, newest first. */
    struct rate_mark {
        int64_t ms;
        double risen;
    } now, marks[4];
};

/* Take in a reading. One that is absent or already seen changes nothing, and a counter that went
 * backwards was reset: it has not risen. */
void rate_update(struct rate *rate, struct reading counter);

struct rise {
    double count;
    int64_t span_ms; /* 0 until there are two readings */
};

struct rise rate_rise(const struct rate *rate);

/* A span of less than a minute is not scaled up: two errors in the first second are two errors. */
double rise_per_minute(struct rise rise);
