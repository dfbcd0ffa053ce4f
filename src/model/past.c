#include "model/past.h"

#include "model/gpu.h"

void gpu_past_update(struct gpu *gpu, struct instant now)
{
    if (!gpu->past.first_sampled_ms)
        gpu->past.first_sampled_ms = now.steady_ms;
}
