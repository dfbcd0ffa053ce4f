/* gate.h - decide which GPUs the library may open.
 *
 * NVML has no working way to leave a GPU alone: initialising it opens every /dev/nvidiaN, and after
 * NVML_INIT_FLAG_NO_ATTACH most drivers count no GPU at all. But it goes on without a GPU whose
 * file it may not open, as it must in a container. So this program supplies the open() that the
 * library calls, and refuses. */
#pragma once

#include "source/nvml/session.h"
#include "wire/probe.h"

/* From now on, refuse the files of the GPUs that the plan avoids, show in the beacon which GPU is
 * being opened, and note the outcomes in `files`. All three are borrowed for good. */
void gate_guard(const struct probe_plan *plan, struct probe_beacon *beacon, struct nv_files *files);
