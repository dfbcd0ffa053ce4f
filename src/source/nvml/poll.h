/* poll.h - one GPU's turn in a cycle. */
#pragma once

#include "source/nvml/device.h"

/* Run the queries that are due, and bring `state` and `failure` up to date. A paused GPU gets no
 * call, and its readings go stale; a lost one gets a single call. The device must be attached. */
void nv_poll(struct nv_device *device, const struct nv_schedule *schedule);

/* Whether the GPU is busy, and can tell how once it has a second sample; and taking that. */
bool nv_poll_wants_second_sample(const struct nv_device *device);
void nv_poll_sample_again(struct nv_device *device, const struct nv_schedule *schedule);
