/* timeline_requests.h - what happened when: Xids, driver loads, incidents and settings. */
#pragma once

#include "watch/request.h"

extern const struct request_route timeline_routes[];
