/* connections.h - bound what an HTTP server's clients can make it hold, which libevent does not.
 *
 * A new client is never turned away. Room is made by dropping the stalest connection of whichever
 * user or address has the most, so that a crowd displaces only itself. */
#pragma once

#include <event2/http.h>

#define CONNECTIONS_MAX 128
#define CONNECTION_UNREAD_MAX (128 * 1024) /* of each: received, and not yet taken as a request */
#define CONNECTIONS_UNSENT_MAX (32 << 20)  /* of all: replies that wait for their readers */

struct connections;

/* Have `http` accept from the listening `fd`, which it takes over. Free `http` first. */
struct connections *connections_new(struct evhttp *http, struct event_base *base, int fd);
void connections_free(struct connections *connections);

/* Once the loop has ended: send of the waiting replies what fits without waiting. */
void connections_flush(struct connections *connections);

/* Call for each whole request. */
void connections_note_request(struct connections *connections, struct evhttp_request *request);
