#include "agent/supervisor.h"

#include "base/memory.h"
#include "base/text.h"

#include <sys/socket.h>
#include <sys/un.h>

struct supervisor {
    int fd;
    struct event *heartbeat;
};

static int connect_to(const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    const size_t length = strlen(name);

    if (length == 0 || length >= sizeof(address.sun_path))
        return -EINVAL;
    memcpy(address.sun_path, name, length + 1);
    if (name[0] == '@')
        address.sun_path[0] = '\0';

    AUTO_FD int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address,
                          (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static void say(const struct supervisor *supervisor, const char *message)
{
    (void)send(supervisor->fd, message, strlen(message), 0);
}

/* It speaks for the loop alone: a restart would do nothing for a hung driver. */
static void on_heartbeat(evutil_socket_t fd, short what, void *supervisor)
{
    say(supervisor, "WATCHDOG=1");
}

struct supervisor *supervisor_new(struct event_base *base)
{
    int fd = connect_to(getenv("NOTIFY_SOCKET") ?: "");
    int64_t patience_us;

    if (fd < 0)
        return NULL;
    struct supervisor *supervisor = NEW(struct supervisor);
    *supervisor =
        (struct supervisor){fd, event_new(base, -1, EV_PERSIST, on_heartbeat, supervisor)};
    if (text_to_integer(getenv("WATCHDOG_USEC") ?: "", 10, &patience_us) == 0 && patience_us > 0) {
        const int64_t period_us = patience_us / 3;
        (void)event_add(supervisor->heartbeat,
                        &(struct timeval){period_us / 1000000, period_us % 1000000});
    }
    say(supervisor, "READY=1");
    return supervisor;
}

void supervisor_free(struct supervisor *supervisor)
{
    if (!supervisor)
        return;
    say(supervisor, "STOPPING=1");
    event_free(supervisor->heartbeat);
    (void)close(supervisor->fd);
    free(supervisor);
}
