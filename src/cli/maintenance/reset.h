/* reset.h - run `nvidia-smi -r` with persistence out of its way. */
#pragma once

#include "cli/maintenance/maintenance.h"

bool reset_is_command(char **command);

/* Run such a command, and return its status as foreground_run() does. The GPUs that it names have
 * persistence off meanwhile, and get it back whatever becomes of the command or of us. If they do
 * not, the account says so. */
int reset_run(struct maintenance *maintenance, char **command, bool aside);

/* What may have stood in the way of one that failed, as a clause that starts with "; "; or "". */
const char *reset_obstacle(const struct maintenance *maintenance);

/* After a reset that succeeded. Its counters cannot always tell the agent of it, or of its time. */
void reset_tell_agent(const struct maintenance *maintenance, char **command, int64_t began_ms);
