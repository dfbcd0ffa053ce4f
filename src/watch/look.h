/* look.h - run the pipeline once over the machine itself, when there is no agent to ask. */
#pragma once

#include "config/places.h"
#include "watch/request.h"

/* Returns when the GPUs have answered or are known not to, and at the latest after `timeout_ms`. */
MUST_CHECK int watch_look(struct watch *watch, const struct places *places, int64_t timeout_ms,
                          struct error *err);

/* Only find out which GPUs there are, from the bus and the store, without the driver. */
MUST_CHECK int watch_glance(struct watch *watch, const struct places *places, struct error *err);

/* As request_start(), for a route that needs the driver: keep a probe until the request has ended.
 */
MUST_CHECK int watch_serve(const struct places *places, const struct request_route *route,
                           const struct request *request, struct error *err);
