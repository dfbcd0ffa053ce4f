/* releases.h - GPUs that we stay away from for a while, so that others can reset or take them.
 *
 * A release is not tied to whoever asked for it: a driver upgrade may restart the agent, or outlive
 * the CLI that started it. It ends when told to, when its time is up, or with the boot. */
#pragma once

#include "watch/request.h"

#define RELEASES_MAX 64

/* Read the stored ones into watch->releases, an object of releases by their ids. */
MUST_CHECK int releases_load(struct watch *watch, struct error *err);

/* Drop those that are over, and mark the node and its GPUs by the others. The probes must be tended
 * next, before they can report on a plan that no longer holds. */
void releases_apply(struct watch *watch);

/* The agent's own release of all GPUs, under an id of its choosing. Both do nothing if it is so
 * already. */
void releases_begin(struct watch *watch, const char *id, const char *by, int64_t duration_ms);
void releases_end(struct watch *watch, const char *id);

extern const struct request_route release_routes[];
