/* log_watch.h - read the kernel log into the node as soon as it grows. */
#pragma once

#include "model/node.h"
#include "watch/privileges.h"

#include <event2/event.h>

struct log_watch;

struct log_watch *log_watch_new(struct event_base *base, struct node *node,
                                const struct privileges *privileges, void (*changed)(void *context),
                                void *context);
void log_watch_free(struct log_watch *watch);

/* Open the log if it is not open, or has been replaced, and read what it holds so far. */
void log_watch_tend(struct log_watch *watch);
