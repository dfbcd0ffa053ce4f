/* timeline.h - when there were Xids and driver loads, kept for the time axis of charts, since the
 * kernel's log ends with the boot. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct watch;

struct timeline {
    json_t *bursts; /* of logged events, by boot and first record */
    uint64_t order; /* of the latest event that was noted */
};

MUST_CHECK int timeline_load(struct watch *watch, struct error *err);
void timeline_free(struct timeline *timeline);

/* Take note of what the node's log has gained. */
void timeline_update(struct watch *watch);

/* `gpu` is negative for what concerns the whole node. */
json_t *timeline_mark(const char *kind, int64_t wall_ms, int gpu, const char *text);
