/* archive.h - a .tar.gz that is built in memory. Its entries belong to nobody. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* `name` is cut off at 99 bytes. */
void archive_add(struct buffer *archive, const char *name, const char *content, int64_t wall_ms);

/* End the archive, and compress it into a new file. */
MUST_CHECK int archive_write(struct buffer *archive, const char *path, struct error *err);
