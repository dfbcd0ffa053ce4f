/* records.h - what the hooks keep in the state directory, since Slurm throws their output away.
 * None of it is needed, so failures are ignored. */
#pragma once

#include "cli/slurm/hook.h"

/* Add each line of `text` to slurm.log. */
void records_log(const char *state_dir, const char *hook_name, const char *text);

/* Why a prolog or an epilog last failed. Loading returns when that was, or 0. */
void records_save_reason(const char *state_dir, const char *reason);
int64_t records_load_reason(const char *state_dir, char ret_reason[REASON_MAX]);
