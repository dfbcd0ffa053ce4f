/* tie.h - notice when the client that made a request closes its connection, or dies. */
#pragma once

#include <event2/event.h>

struct tie;

/* Keep a copy of the connection `fd` open past the reply. `broken` is called once, from the event
 * loop, and may free the tie. Returns NULL if `fd` is negative or cannot be copied. */
struct tie *tie_new(struct event_base *base, int fd, void (*broken)(void *context), void *context);
void tie_free(struct tie *tie);
