/* incident_requests.h - listing, resolving and silencing. docs/incidents.md has the routes. */
#pragma once

#include "watch/request.h"

extern const struct request_route incident_routes[];
