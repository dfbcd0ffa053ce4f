#include "watch/log_watch.h"

#include "base/memory.h"
#include "source/klog/kmsg.h"

#include <sys/inotify.h>
#include <sys/stat.h>

/* Enough for any kernel's ring; a flood must not keep the first sample waiting for ever. */
#define BACKLOG_BATCHES_MAX 4096

struct log_watch {
    struct event_base *base;
    struct node *node;
    const struct privileges *privileges;
    void (*changed)(void *context);
    void *context;

    struct kmsg_follower *follower;
    int log_fd;    /* the follower's */
    int notify_fd; /* for a regular file, which cannot be polled */
    struct event *grown;
};

static void stop_following(struct log_watch *watch)
{
    if (watch->grown)
        event_free(TAKE(watch->grown));
    if (watch->follower)
        kmsg_follower_free(TAKE(watch->follower));
    cleanup_fd(&watch->notify_fd);
}

static void close_log(struct log_watch *watch, const char *why)
{
    stop_following(watch);
    watch->node->log_read = false;
    TEXT_COPY(watch->node->log_error, why);
}

static int read_batch(struct log_watch *watch)
{
    struct error err;

    int progress = kmsg_follower_read(watch->follower, watch->node, &err);
    if (progress >= 0)
        return progress;
    close_log(watch, err.message);
    return KMSG_NEWS;
}

static void on_grown(evutil_socket_t fd, short what, void *context)
{
    static const struct timeval at_once = {0};
    struct log_watch *watch = context;
    char notices[4096];

    if (watch->notify_fd >= 0)
        (void)!read(watch->notify_fd, notices, sizeof(notices));
    watch->node->now = clock_now();

    /* A timeout, so that the loop serves its other descriptors between batches. */
    int progress = read_batch(watch);
    if (progress & KMSG_MORE)
        (void)event_add(watch->grown, &at_once);
    else if (watch->grown)
        (void)event_remove_timer(watch->grown);
    if (progress & KMSG_NEWS)
        watch->changed(watch->context);
}

static void open_log(struct log_watch *watch)
{
    struct stat status;
    struct error err;

    int fd = watch->privileges->open_kernel_log(watch->privileges->context, &err);
    if (fd < 0) {
        close_log(watch, err.message);
        return;
    }
    watch->log_fd = fd;
    watch->follower = kmsg_follower_new(fd);
    watch->node->log_read = true;
    watch->node->log_error[0] = '\0';

    /* If inotify is used up, the regular calls of log_watch_tend() still read the file. */
    if (node_is_followed(watch->node) && fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
        watch->notify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
        (void)inotify_add_watch(watch->notify_fd, phrase_format("/proc/self/fd/%d", fd).text,
                                IN_MODIFY);
        fd = watch->notify_fd;
    }
    watch->grown = event_new(watch->base, fd, EV_READ | EV_PERSIST, on_grown, watch);
    if (node_is_followed(watch->node))
        (void)event_add(watch->grown, NULL);
}

void log_watch_tend(struct log_watch *watch)
{
    struct stat status;
    int batches = 1;

    if (watch->follower && fstat(watch->log_fd, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_nlink == 0)
        close_log(watch, "");
    if (!watch->follower) {
        open_log(watch);
        batches = BACKLOG_BATCHES_MAX;
    }
    while (watch->follower && batches-- > 0 && (read_batch(watch) & KMSG_MORE))
        if (batches == 0)
            event_active(watch->grown, EV_READ, 0);
}

struct log_watch *log_watch_new(struct event_base *base, struct node *node,
                                const struct privileges *privileges, void (*changed)(void *context),
                                void *context)
{
    struct log_watch *watch = NEW(struct log_watch);

    *watch = (struct log_watch){base, node, privileges, changed, context, .notify_fd = -1};
    return watch;
}

void log_watch_free(struct log_watch *watch)
{
    if (!watch)
        return;
    stop_following(watch);
    free(watch);
}
