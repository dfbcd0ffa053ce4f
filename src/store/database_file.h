/* database_file.h - open the store's SQLite file, in a directory that may not be ours. */
#pragma once

#include "base/error.h"

#include <sqlite3.h>
#include <sys/types.h>

struct file_rights {
    uid_t uid;
    gid_t gid;
};

/* SQLite writes and deletes what files in the directory point it to. So where that is another
 * user's, root works there with that user's rights, and anyone else with their own. */
struct file_rights file_rights_in(const char *directory);

/* For this thread, and those that it starts meanwhile. Returns the rights that it had. */
struct file_rights file_rights_take(struct file_rights rights);
void file_rights_restore(struct file_rights *before);

/* Until the end of the block. */
#define USE_FILE_RIGHTS(rights)                                                 \
    __attribute__((unused)) AUTO(file_rights_restore) struct file_rights own_ = \
        file_rights_take(rights)

/* Open a store that exists, as it is; on a read-only file system, for reading. Writers wait until
 * the connection is closed, or has been put in the normal locking mode. */
MUST_CHECK int database_file_connect(const char *path, sqlite3 **ret_db, struct error *err);

/* The same, but make or migrate it, and leave it unlocked between transactions. */
MUST_CHECK int database_file_open(const char *path, sqlite3 **ret_db, struct error *err);
