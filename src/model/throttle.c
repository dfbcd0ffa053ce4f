#include "model/throttle.h"

#include "base/clock.h"

/* Longer than any GPU runs without a reset. V100s on driver 580 have claimed 473 years. */
#define LONGEST_SECONDS (10 * 365 * 86400.0)

/* In the order of the counters. */
static const enum signal flags[THROTTLE_CAUSES] = {
    SIGNAL_THROTTLE_POWER_CAP,
    SIGNAL_THROTTLE_SW_THERMAL,
    SIGNAL_THROTTLE_HW_THERMAL,
    SIGNAL_THROTTLE_POWER_BRAKE,
};

void throttle_tally_update(struct throttle_tally *tally, struct reading readings[SIGNAL_COUNT],
                           int64_t gap_max_ms)
{
    const struct reading sample = readings[flags[0]];
    int64_t span_ms = sample.taken_ms - tally->sampled_ms;

    if (!reading_valid(sample))
        return;
    for (size_t cause = 0; cause < THROTTLE_CAUSES; cause++) {
        struct reading *counter = &readings[SIGNAL_THROTTLE_POWER_CAP_TIME + cause];

        if (tally->sampled_ms && span_ms <= gap_max_ms && reading_set(readings[flags[cause]]))
            tally->seconds[cause] += (double)span_ms / SECOND_MS;
        tally->miscounted[cause] |= counter->state == READING_IMPOSSIBLE ||
                                    (reading_valid(*counter) && counter->value > LONGEST_SECONDS);
        if (counter->state == READING_UNSUPPORTED || tally->miscounted[cause])
            *counter = (struct reading){tally->seconds[cause], sample.taken_ms, READING_VALID};
    }
    tally->sampled_ms = sample.taken_ms;
}
