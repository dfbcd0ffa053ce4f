/* host_list.h - choosing hosts in words, as in "gpu[001-128,200], login*".
 *
 * A list has patterns with commas or spaces between them. A pattern takes * and ?, and Slurm's
 * ranges of numbers in brackets. Case does not matter. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Check the spelling alone. */
MUST_CHECK int host_list_check(const char *list, struct error *err);

/* Whether a well-spelt list names this host, with or without its domain. */
bool host_list_has(const char *list, const char *host);
