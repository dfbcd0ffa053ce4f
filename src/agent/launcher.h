/* launcher.h - the part of gpukeeld that keeps its privileges. It serves the agent a closed set of
 * requests that take no arguments: every path comes from the launcher's own command line. */
#pragma once

#include "config/places.h"

#include <signal.h>

/* The signals that must be blocked before launcher_run(). */
sigset_t launcher_signals(void);

/* Serve the agent, and pass signals on to it, until it has ended. */
MUST_CHECK int launcher_run(const struct places *places, int agent_fd, pid_t agent,
                            struct error *err);
