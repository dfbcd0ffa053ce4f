/* activity.h - figures from the GPU's performance monitor (GPM), each taken between two samples.
 * Unlike the profiling counters, GPM is not exclusive, so it works beside a user's profiler. */
#pragma once

#include "model/gpu.h"
#include "source/nvml/library.h"

/* NVIDIA asks for more than 100 ms, the period at which the driver refreshes its counters. */
#define NV_SAMPLE_SPACING_MS 110

struct nv_device;

/* A zeroed sampler is ready to start. */
struct nv_sampler {
    nv_gpm_sample older, newer; /* the library's; NULL until the first sample */
    int64_t sampled_ms;         /* when `older` was filled; 0 if it holds nothing */
};

/* Read the activity of the whole GPU, or of one of its instances, into the `count` readings that
 * follow SM_ACTIVE in its table. The first sample gives READING_UNREAD; after a failure, the
 * sampler starts again by itself. */
nv_return nv_sampler_read(struct nv_sampler *sampler, struct nv_device *device,
                          struct instance_id instance, const struct signal_info table[],
                          struct reading readings[], unsigned count);

/* Give the samples back to the library, which must happen before it is shut down. */
void nv_sampler_stop(struct nv_sampler *sampler, struct nv_library *library);
