/* journal.h - gather an entry of `journalctl -o json-pretty` or `-o verbose`, which give each of
 * its fields a line. */
#pragma once

#include "base/json.h"

/* A zeroed one is empty and ready. */
struct journal_entry {
    json_t *fields;
    bool verbose;
    bool in_message; /* the last line was the message, which the next may continue */
};

/* Whether the line belongs to the open entry. */
bool journal_entry_add(struct journal_entry *entry, const char *line);

/* Whether the line starts an entry. None may be open. */
bool journal_entry_start(struct journal_entry *entry, const char *line);

/* Close the entry and hand over its fields, as `journalctl -o json` has them; NULL if none is open.
 */
json_t *journal_entry_take(struct journal_entry *entry);
