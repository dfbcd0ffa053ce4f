#include "model/slices.h"

#include <stdlib.h>

/* NVIDIA's MIG user guide, "Supported GPUs". All others have seven. */
#define USUAL_SLICES 7
static const struct {
    const char *model;
    long slices;
} smaller_gpus[] = {{"A30", 4}, {"RTX PRO 6000", 4}, {"RTX PRO 5000", 2}, {"RTX PRO 4500", 2}};

static long slices_of(const struct instance *instance)
{
    const long slices = strtol(instance->profile, NULL, 10);

    return slices > 0 && slices <= INSTANCES_MAX ? slices : 0;
}

double instance_share(const struct gpu *gpu, const struct instance *instance)
{
    long whole = USUAL_SLICES, made = 0;

    FOR_EACH(smaller, smaller_gpus)
        if (strstr(gpu->id.model, smaller->model))
            whole = smaller->slices;
    FOR_EACH_OF(each, gpu->instances, gpu->instance_count)
        made += slices_of(each);
    return (double)slices_of(instance) / (double)MAX(whole, made);
}
