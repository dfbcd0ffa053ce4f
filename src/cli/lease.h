/* lease.h - hold something at the agent for as long as this process lives. The agent ties it
 * to the request's connection, so even kill -9 gives it back. */
#pragma once

#include "base/json.h"
#include "config/places.h"

/* The pointers are borrowed. */
struct lease {
    const struct places *places;
    const char *route;
    const json_t *body;
    int fd;        /* the connection, or -1 */
    json_t *reply; /* owned: the agent's latest answer */
};

/* Ask as ask_agent() does, and keep the connection open. */
MUST_CHECK int lease_take(const struct places *places, const char *route, const json_t *body,
                          struct lease *ret_lease, struct error *err);

/* Close the connection, which ends the lease. */
void lease_drop(struct lease *lease);

/* End a lease of settings by asking, which unlike that waits until the earlier values are back.
 * Returns the agent's answer, or NULL after saying why there is none. */
json_t *lease_end(const struct lease *lease);

/* Ask again, since the agent has gone. Returns whether to keep trying. */
bool lease_retake(struct lease *lease);
