/* frames.h - what the session knows, as the frames of wire/probe.h. */
#pragma once

#include "source/nvml/session.h"
#include "wire/probe.h"

void frames_add_driver(struct buffer *out, const struct nv_session *session,
                       enum driver_state state, const char *detail);
void frames_add_device(struct buffer *out, const struct nv_device *device);
void frames_add_identity(struct buffer *out, const struct nv_device *device);

/* The whole burst for the cycle that has just run. */
void frames_add_cycle(struct buffer *out, const struct nv_session *session, bool with_costs);
