/* configure.h - find the configuration that a watch should run on, and change it while it runs. */
#pragma once

#include "config/places.h"
#include "watch/watch.h"

/* A zeroed one is empty. */
struct configuration {
    struct buffer files; /* as in config/files.h; always good ones */
    struct error fault;  /* why they are not those on disk, or "" */
};

void configuration_free(struct configuration *configuration);

/* Read the files. If they are bad, note why and stay with those that `configuration` holds, or else
 * with the last good ones in the state directory. Fails only if there are neither. */
MUST_CHECK int configuration_read(struct configuration *configuration, const struct places *places,
                                  struct config *ret_config, struct error *err);

/* The same for a command that only needs the result. It says so if it falls back. */
MUST_CHECK int configuration_load(const struct places *places, struct config *ret_config,
                                  struct error *err);

/* Run on these files from now on. The agent's user and admin group stay as they are. */
MUST_CHECK int watch_reconfigure(struct watch *watch, const struct buffer *files,
                                 struct error *err);
