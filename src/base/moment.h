/* moment.h - a point in time as people type it. */
#pragma once

#include "base/error.h"

/* "now", a duration before it, seconds since 1970, or a date and time that is UTC unless it has a
 * zone: 2026-12-25, 2026-12-25 02:57, 2026-12-25T02:57:20+01:00. */
MUST_CHECK int moment_parse(const char *typed, int64_t now_ms, int64_t *ret_wall_ms,
                            struct error *err);
