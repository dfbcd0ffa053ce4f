/* prometheus.h - instant queries, through the courier. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct prometheus {
    const char *url;
    const char *token_file, *ca_file; /* NULL for none */
};

/* A `query` for struct fleet_survey; the context is a struct prometheus. */
MUST_CHECK int prometheus_query(const void *context, const char *expression, json_t **ret_series,
                                struct error *err);
