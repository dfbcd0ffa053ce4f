/* history_requests.h - /api/v1/history, as docs/history.md describes it. */
#pragma once

#include "watch/request.h"

extern const struct request_route history_routes[];
