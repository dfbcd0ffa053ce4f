/* throttle.h - time throttled, by cause, for drivers that do not count it themselves. */
#pragma once

#include "model/signal.h"

#define THROTTLE_CAUSES (SIGNAL_THROTTLE_POWER_BRAKE_TIME - SIGNAL_THROTTLE_POWER_CAP_TIME + 1)

/* A zeroed tally has counted nothing. */
struct throttle_tally {
    double seconds[THROTTLE_CAUSES];
    bool miscounted[THROTTLE_CAUSES]; /* the driver has given an impossible time */
    int64_t sampled_ms;
};

/* Count the time since the last sample for each flag that is set, and put the sums in place of
 * the counters that the driver lacks or has once got wrong. Samples more than `gap_max_ms` apart
 * add nothing. */
void throttle_tally_update(struct throttle_tally *tally, struct reading readings[SIGNAL_COUNT],
                           int64_t gap_max_ms);
