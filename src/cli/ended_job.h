/* ended_job.h - why a job was slow, from the books of who used the GPUs and from history. */
#pragma once

#include "base/json.h"
#include "config/places.h"

/* As slow_explain(). If the books do not have the job, it fails and leaves `err` as it is. */
MUST_CHECK int ended_job_explain(const struct places *places, const char *job, json_t **ret_answer,
                                 struct error *err);
