/* survey.h - the host as the CLI finds it around maintenance, with no call to NVML. */
#pragma once

#include "base/json.h"
#include "config/places.h"
#include "model/node.h"

/* It must start as SURVEY_EMPTY. */
struct survey {
    const struct places *places;
    int root_fd;
    struct node node; /* the GPUs on the bus, and the services */
};
#define SURVEY_EMPTY  \
    {                 \
        .root_fd = -1 \
    }

MUST_CHECK int survey_open(struct survey *survey, const struct places *places, struct error *err);
void survey_close(struct survey *survey);
#define AUTO_SURVEY AUTO(survey_close)

/* The GPUs that a selection names, as a release lists them; NULL selects all. What `report` says of
 * them is used, if there is one. */
MUST_CHECK int survey_gpus(struct survey *survey, const char *selection, const json_t *report,
                           json_t **ret_gpus, struct error *err);

/* Put the holders of account["gpus"] into the account. */
void survey_holders(struct survey *survey, json_t *account);
