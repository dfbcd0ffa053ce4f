/* setting_requests.h - the routes for settings and groups; docs/settings.md describes them. */
#pragma once

#include "watch/request.h"

extern const struct request_route setting_routes[];

/* The GPUs that a body's "gpus" or "group" names, and otherwise all. `body` may be NULL. */
MUST_CHECK int settings_choose_gpus(const struct reconciler *reconciler, const json_t *body,
                                    struct gpu_set *ret_set, struct error *err);
