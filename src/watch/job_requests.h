/* job_requests.h - the routes under /api/v1/jobs, and the jobs that a scheduler has announced. */
#pragma once

#include "watch/request.h"

#define ALLOCATIONS_MAX 256

extern const struct request_route job_routes[];

/* Take up the jobs that were announced earlier. Waits for the disk. */
MUST_CHECK int allocations_load(struct watch *watch, struct error *err);

/* Drop those of another boot. */
void allocations_expire(struct watch *watch);
