/* frame.h - typed, length-prefixed messages on a stream between two of our own processes. */
#pragma once

#include "base/buffer.h"

#define FRAME_PAYLOAD_MAX (64 * 1024)

struct frame {
    uint32_t type;
    uint32_t length;
    const char *payload; /* unaligned: copy it out */
};

void frame_append(struct buffer *stream, uint32_t type, const void *payload, size_t length);

/* Take the frame at *offset and advance. Returns 1, 0 if it is still incomplete, or -EBADMSG. */
MUST_CHECK int frame_next(const struct buffer *stream, size_t *offset, struct frame *ret_frame);

/* Copy out a payload that must have exactly this size. */
MUST_CHECK int frame_copy(const struct frame *frame, void *ret_payload, size_t size);
