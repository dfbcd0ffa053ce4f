/* central_log.h - split the logs of many hosts by host and boot. */
#pragma once

#include "base/json.h"
#include "model/node.h"
#include "source/klog/stamp.h"

#define CENTRAL_HOSTS_MAX 100000

/* One boot of one host, as far as it has been read. */
struct logged_boot {
    struct node node;
    struct log_time time; /* of its latest line */
    void *note;           /* the caller's; it starts as NULL */
};

struct central_reader {
    void (*on_event)(void *context, struct logged_boot *boot);

    /* `next` is the time of the next boot's first line, or NULL at the end of the logs. */
    void (*on_end)(void *context, struct logged_boot *boot, const struct log_time *next);
    void (*on_unreadable)(void *context, const char *path, const char *why);
    void *context;
};

/* Rotated files are read oldest first, and the others as given. Returns the number of hosts. */
size_t central_log_read(char *const paths[], size_t count, const struct central_reader *reader);
