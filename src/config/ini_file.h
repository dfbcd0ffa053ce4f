/* ini_file.h - the lines of an INI file as people save it, each with its origin. */
#pragma once

#include "base/error.h"

struct ini_entry {
    const char *section; /* trimmed, as typed */
    const char *key;     /* in lower case, with dashes for underscores and spaces */
    const char *value;
    const char *origin; /* "FILE:LINE" */
};

typedef int ini_entry_fn(void *context, const struct ini_entry *entry, struct error *err);

/* The NAME of a [KIND NAME] section, "" for a bare [KIND], or NULL for another kind. */
const char *ini_section_name(const char *section, const char *kind);

/* Call `on_entry` for each key of `text` until it fails; the error then starts with the origin. */
MUST_CHECK int ini_file_parse(const char *name, const char *text, ini_entry_fn *on_entry,
                              void *context, struct error *err);
