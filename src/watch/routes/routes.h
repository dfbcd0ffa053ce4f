/* routes.h - the handlers of requests, a table for each subject. Each ends with a zeroed row. */
#pragma once

#include "watch/request.h"

extern const struct request_route history_routes[];
extern const struct request_route incident_routes[];
extern const struct request_route job_routes[];
extern const struct request_route notification_routes[];
extern const struct request_route overview_routes[];
extern const struct request_route recovery_routes[];
extern const struct request_route release_routes[];
extern const struct request_route setting_routes[];
extern const struct request_route slow_routes[];
extern const struct request_route timeline_routes[];
