/* values.h - our readings, as DCGM's fields. */
#pragma once

#include "agent/dcgm/fields.h"
#include "model/node.h"

/* In DCGM's unit, or why there is none. `instance` may be NULL. Fields of Xids and of text are
 * never read. */
struct reading dcgm_value(const struct dcgm_field *field, const struct gpu *gpu,
                          const struct instance *instance);

/* A field of text, or "". */
const char *dcgm_text(const struct dcgm_field *field, const struct node *node,
                      const struct gpu *gpu);
