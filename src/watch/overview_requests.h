/* overview_requests.h - what `gpukeel top` and the web page ask for each second. */
#pragma once

#include "watch/request.h"

extern const struct request_route overview_routes[];

/* The overview, and if asked for, the full report of the same moment as its member "report". */
json_t *watch_overview(const struct watch *watch, bool with_report);
