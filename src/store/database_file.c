#include "store/database_file.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "store/schema.h"

#include <fcntl.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

/* New in SQLite 3.31. Without it, our own open() refuses a link, and root has only the rights of
 * the directory's owner. */
#ifndef SQLITE_OPEN_NOFOLLOW
#define SQLITE_OPEN_NOFOLLOW 0
#endif
#define OPEN_FLAGS (SQLITE_OPEN_NOFOLLOW | SQLITE_OPEN_NOMUTEX)

struct file_rights file_rights_in(const char *directory)
{
    struct stat status;

    if (geteuid() == 0 && stat(directory, &status) == 0 && status.st_uid != 0)
        return (struct file_rights){status.st_uid, status.st_gid};
    return (struct file_rights){geteuid(), getegid()};
}

struct file_rights file_rights_take(struct file_rights rights)
{
    return (struct file_rights){(uid_t)setfsuid(rights.uid), (gid_t)setfsgid(rights.gid)};
}

void file_rights_restore(struct file_rights *before)
{
    (void)file_rights_take(*before);
}

/* SQLite cannot lock such a file, nor make it a log; but a log that is there holds commits. */
static int open_for_reading(const char *path, sqlite3 **ret_db)
{
    AUTO_FREE char *log = xasprintf("%s-wal", path);
    AUTO_BUFFER struct buffer uri = {0};

    buffer_add(&uri, "file:");
    for (; *path; path++)
        buffer_printf(&uri, strchr("%?#", *path) ? "%%%02X" : "%c", *path);
    buffer_add(&uri, access(log, F_OK) == 0 ? "?vfs=unix-none" : "?immutable=1");
    return sqlite3_open_v2(uri.data, ret_db, OPEN_FLAGS | SQLITE_OPEN_READONLY | SQLITE_OPEN_URI,
                           NULL);
}

int database_file_open(const char *path, sqlite3 **ret_db, struct error *err)
{
    const bool exists = access(path, F_OK) == 0;
    sqlite3 *db = NULL;

    /* It names users' programs, so it is not for everyone to read. */
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 && !(errno == EROFS && exists))
        return error_set(err, -errno, "open %s: %m", path);

    int code = fd >= 0 && close(fd) == 0
                   ? sqlite3_open_v2(path, &db, OPEN_FLAGS | SQLITE_OPEN_READWRITE, NULL)
                   : open_for_reading(path, &db);
    int r = code == SQLITE_OK ? schema_prepare(db, schema_steps, schema_version, err)
                              : sql_failure(db, err);
    if (r < 0) {
        (void)sqlite3_close(db);
        return error_wrap(err, r, "%s", path);
    }
    *ret_db = db;
    return 0;
}
