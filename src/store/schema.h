/* schema.h - the store's format, and the way from every older one. */
#pragma once

#include "store/sql.h"

/* Step N takes a store from format N to format N + 1. A released step is never changed. */
extern const char *const schema_steps[];
extern const size_t schema_version;

/* Check that the file is ours, whole and not too new, without writing to it; then set the
 * connection up and take the remaining steps, all or none. */
MUST_CHECK int schema_prepare(sqlite3 *db, const char *const steps[], size_t step_count,
                              struct error *err);
