/* files.h - the text of the config file and its conf.d, as one buffer that can be handed to another
 * process or kept: each file's name and then its text, both ended by a NUL. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define CONFIG_DEFAULT_PATH "/etc/gpukeel/gpukeel.conf"
#define CONFIG_FILES_MAX (4 << 20)

/* Read `path`, then the *.conf files of the conf.d beside it, in order of name. NULL is the default
 * path, which need not exist. */
MUST_CHECK int config_files_read(const char *path, struct buffer *files, struct error *err);

/* Keep files that were found good in the state directory, and take them out again. A copy counts
 * only if it is of the same `path` and belongs to this user: the directory may be the agent's, who
 * must not tell root what the configuration was. */
MUST_CHECK int config_files_keep(const char *state_dir, const struct buffer *files,
                                 struct error *err);
bool config_files_recall(const char *state_dir, const char *path, struct buffer *files);
