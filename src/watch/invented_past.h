/* invented_past.h - a made-up past, recorded as a real one would be but in simulated time.
 * It is for tests, measurements and demonstrations, and describes no real machine. */
#pragma once

#include "watch/watch.h"

/* Set the node's readings for the moment node->now. */
typedef void past_story_fn(struct node *node, void *context);

/* Training jobs of some hours, with checkpoints, and idle time between them. Only the readings
 * that the node has are changed, within the limits that it gives. It takes no context. */
past_story_fn past_story_of_training;

/* Record the `span_ms` before node.now into the watch's store, and wait until it is written; the
 * readings are then as they were. Only the last day is sampled every second. */
void watch_invent_past(struct watch *watch, int64_t span_ms, past_story_fn *story, void *context);
