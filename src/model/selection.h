/* selection.h - choosing GPUs in words, for --gpus and for the config file.
 *
 * A selection is a list of terms with commas between them: all, an index (3), a range (0-3), a
 * UUID, a PCI address, or model:PATTERN, with the shell's wildcards or as one word of the name.
 * Case does not matter. */
#pragma once

#include "base/error.h"
#include "model/node.h"

/* Check the spelling alone. */
MUST_CHECK int selection_check(const char *selection, struct error *err);

/* The GPUs that it names. A term that names none of this node's is an error. */
MUST_CHECK int selection_resolve(const char *selection, const struct node *node,
                                 struct gpu_set *ret_set, struct error *err);

/* Whether a well-spelt selection names this GPU. */
bool selection_has(const char *selection, const struct gpu *gpu);
