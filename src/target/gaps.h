/* gaps.h - where the config file does not do what its author may think. Pure. */
#pragma once

#include "target/targets.h"

/* Note the groups that are for this host, but take in none of its GPUs. */
void gaps_find_unmatched(struct target_gaps *gaps, const struct targets *targets);

/* Note the GPUs that still have a value which the file no longer gives. For that it keeps
 * targets->filed up to date, and returns whether it has changed. */
bool gaps_find_left(struct target_gaps *gaps, struct targets *targets);
