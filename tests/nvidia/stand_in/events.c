/* events.c - Xids, which the module queues on a descriptor of the GPU's file. */
#include "tests/nvidia/stand_in/driver.h"

#include <poll.h>

#include "sim/nvml/declarations.h"

enum {
    NOTIFY_CHANNEL_ERROR = 37,
};

void events_subscribe(uint32_t handle, const void *parameters)
{
    const struct {
        uint32_t client, source, class, notification;
        uint64_t fd;
    } *event = parameters;
    struct device_file *file = device_file((int)event->fd);

    if (file && (event->notification & 0xffff) == NOTIFY_CHANNEL_ERROR) {
        file->xid_object = handle;
        file->next_event = node.state->event_count;
    }
}

static const struct event *next_xid(struct device_file *file)
{
    for (; file->xid_object && file->next_event != node.state->event_count; file->next_event++) {
        const struct event *event = &node.state->events[file->next_event % MAX_EVENTS];
        if (&node.state->gpus[event->gpu] == file->gpu &&
            event->type == nvmlEventTypeXidCriticalError)
            return event;
    }
    return NULL;
}

short events_poll(struct device_file *file)
{
    return next_xid(file) ? POLLIN | POLLPRI : 0;
}

int events_take(struct device_file *file, void *argument, size_t size)
{
    struct {
        struct notice {
            uint32_t object, notification, xid;
        } * notice;
        uint32_t more, status;
    } *request = argument;
    const struct event *event = next_xid(file);

    request->status = event ? RM_OK : RM_OPERATING_SYSTEM;
    if (!event)
        return 0;
    *request->notice =
        (struct notice){file->xid_object, NOTIFY_CHANNEL_ERROR, (uint32_t)event->data};
    file->next_event++;
    request->more = next_xid(file) != NULL;
    return 0;
}
