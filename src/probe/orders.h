/* orders.h - carry out what the owner asks between cycles. The probe is root and its owner is not,
 * so every order is checked here, whatever the owner has checked. */
#pragma once

#include "source/nvml/session.h"
#include "wire/probe.h"

/* Add the answer's frames to `out`. Fails with -EBADMSG for an order that no sound owner gives. */
MUST_CHECK int order_serve(struct nv_session *session, const struct frame *request,
                           struct buffer *out);
