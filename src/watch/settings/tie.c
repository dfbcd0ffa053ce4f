#include "watch/settings/tie.h"

#include "base/memory.h"

#include <fcntl.h>

struct tie {
    int fd;
    struct event *readable;
    void (*broken)(void *context);
    void *context;
};

/* The request has been read whole, so all that can follow is the end. */
static void on_readable(evutil_socket_t fd, short what, void *context)
{
    const struct tie *tie = context;

    tie->broken(tie->context);
}

struct tie *tie_new(struct event_base *base, int fd, void (*broken)(void *context), void *context)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return NULL;

    struct tie *tie = NEW(struct tie);
    *tie = (struct tie){copy, event_new(base, copy, EV_READ, on_readable, tie), broken, context};
    (void)event_add(tie->readable, NULL);
    return tie;
}

void tie_free(struct tie *tie)
{
    if (!tie)
        return;
    event_free(tie->readable);
    (void)close(tie->fd);
    free(tie);
}
