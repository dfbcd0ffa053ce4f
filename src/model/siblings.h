/* siblings.h - set one minute of a GPU beside the same minute of the others of its model. */
#pragma once

#include "model/node.h"

/* Siblings are always of the GPU's model, and were under load in that minute. */
enum likeness {
    LIKE_IN_JOB = 1,   /* not known to work for someone else */
    LIKE_IN_POWER = 2, /* it drew within a tenth of this GPU's power */
};

struct siblings {
    size_t count;
    double median; /* NAN without any */
};

/* `likeness` is a mask of enum likeness. */
struct siblings siblings_in_minute(const struct node *node, const struct gpu *gpu,
                                   const struct minute *minute, unsigned likeness,
                                   enum figure figure);

/* False only where both GPUs' owners are known and none has both. */
bool gpus_may_share_job(const struct gpu *a, const struct gpu *b);

/* NAN if there are none. The values are sorted in place. */
double median_of(double *values, size_t count);
