/* lease.h - hold something at the agent for as long as this process lives, and run a command
 * meanwhile. The agent ties it to the request's connection, so even kill -9 gives it back. */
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

enum {
    STATUS_NOT_RUNNABLE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALLED = 128,
};

/* End a lease of settings by asking, which unlike that waits until the earlier values are back.
 * Returns the agent's answer, or NULL after saying why there is none. */
json_t *lease_end(const struct lease *lease);

/* Run `command`, searched in PATH, and return its exit status as a shell would: 128 plus the signal
 * that ended it, or 126 or 127 if it could not start. Signals sent to us are passed on to it. If
 * the agent restarts meanwhile, the lease is taken again. `lease` may be NULL. */
int lease_run(struct lease *lease, char **command);

/* The same with the command's output on standard error, so that standard output stays ours. */
int lease_run_aside(struct lease *lease, char **command);

/* A call whenever a period has passed since the last one. It may start children of its own and
 * leave them to be reaped. */
struct ticker {
    int64_t period_ms;
    void (*tick)(void *context);
    void *context;
};

/* The same for a benchmark or a burn-in. Once we have been told to stop, the status says so, even
 * if the command catches the signal and ends well. */
int lease_run_load(struct lease *lease, char **command, bool aside, struct ticker ticker);
bool status_is_interruption(int status);

/* Fails if there is no such program, so that nothing need be changed to find that out. */
MUST_CHECK int command_find(const char *name, struct error *err);
