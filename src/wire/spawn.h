/* spawn.h - start a probe. The launcher does this for the agent, and the CLI for itself. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* A blank beacon that lives in memory only. */
MUST_CHECK int probe_beacon_create(void);

/* Start a probe that loads `library` and writes to the beacon file `beacon_fd`. It inherits no
 * other descriptor, so a stuck one keeps no pipe open, and it is killed when this process ends.
 * Returns its socket. */
MUST_CHECK int probe_spawn(const char *library, int beacon_fd, pid_t *ret_pid, struct error *err);
