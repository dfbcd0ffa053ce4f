#include "wire/frame.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

struct header {
    uint32_t type;
    uint32_t length;
};

void frame_append(struct buffer *stream, uint32_t type, const void *payload, size_t length)
{
    assert(length <= FRAME_PAYLOAD_MAX);
    buffer_add_bytes(stream, &(struct header){type, (uint32_t)length}, sizeof(struct header));
    buffer_add_bytes(stream, payload, length);
}

int frame_next(const struct buffer *stream, size_t *offset, struct frame *ret_frame)
{
    size_t left = stream->length - *offset;
    struct header header;

    if (left < sizeof(header))
        return 0;
    memcpy(&header, stream->data + *offset, sizeof(header));
    if (header.length > FRAME_PAYLOAD_MAX)
        return -EBADMSG;
    if (left - sizeof(header) < header.length)
        return 0;
    *ret_frame =
        (struct frame){header.type, header.length, stream->data + *offset + sizeof(header)};
    *offset += sizeof(header) + header.length;
    return 1;
}

int frame_copy(const struct frame *frame, void *ret_payload, size_t size)
{
    if (frame->length != size)
        return -EBADMSG;
    memcpy(ret_payload, frame->payload, size);
    return 0;
}
