/* backup.h - copy the store, whether or not an agent is using it. */
#pragma once

#include "base/error.h"

/* Write a checked copy to `path`, for its owner alone. A failure leaves `path` as it was. */
MUST_CHECK int store_backup(const char *state_dir, const char *path, struct error *err);
