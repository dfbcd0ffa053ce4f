#include "store/database_file.h"

#include "base/buffer.h"
#include "base/file.h"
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
#define BUSY_WAIT_MS 10000 /* for a backup, or for the commit that a backup meets */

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

static bool has_companion(const char *path, const char *ending)
{
    AUTO_FREE char *companion = xasprintf("%s%s", path, ending);
    struct stat status;

    return stat(companion, &status) == 0 && status.st_size > 0;
}

/* SQLite cannot lock such a file. An older gpukeel's log holds commits, and a journal marks one
 * that is half done. */
static int open_on_read_only_disk(const char *path, sqlite3 **ret_db)
{
    const bool alone = !has_companion(path, "-wal") && !has_companion(path, "-journal");
    AUTO_BUFFER struct buffer uri = {0};

    buffer_add(&uri, "file:");
    for (; *path; path++)
        buffer_printf(&uri, strchr("%?#", *path) ? "%%%02X" : "%c", *path);
    buffer_add(&uri, alone ? "?immutable=1" : "?vfs=unix-none");
    return sqlite3_open_v2(uri.data, ret_db, OPEN_FLAGS | SQLITE_OPEN_READONLY | SQLITE_OPEN_URI,
                           NULL);
}

static void remove_companions(const char *path)
{
    static const char *const endings[] = {"-journal", "-wal", "-shm"};

    FOR_EACH(ending, endings) {
        AUTO_FREE char *companion = xasprintf("%s%s", path, *ending);
        (void)unlink(companion);
    }
}

/* A store gets its name only once it is whole, so an empty one has been damaged. */
static int create(const char *path, struct error *err)
{
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    sqlite3 *db = NULL;

    /* It names users' programs, so it is not for everyone to read. */
    (void)unlink(draft);
    int fd = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || close(fd) < 0)
        return error_set(err, -errno, "%m");

    int r = sqlite3_open_v2(draft, &db, OPEN_FLAGS | SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK
                ? schema_prepare(db, schema_steps, schema_version, err)
                : sql_failure(db, err);
    (void)sqlite3_close(db);
    remove_companions(draft);
    if (r < 0)
        return r;
    remove_companions(path); /* of a store that was moved aside */
    r = file_rename_durably(draft, path);
    return r < 0 ? error_set(err, r, "%m") : 0;
}

static int check_not_empty(sqlite3 *db, struct error *err)
{
    int64_t objects = 0;

    /* Closing a file that is refused must not write an older gpukeel's log back into it. With the
     * lock held, reading that log takes no shared memory. */
    (void)sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    (void)sqlite3_busy_timeout(db, BUSY_WAIT_MS);
    int r = sql_execute(db, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -128", err);
    if (r < 0 ||
        (r = sql_query_integer(db, "SELECT count(*) FROM sqlite_master", &objects, err)) < 0)
        return r;
    return objects > 0 ? 0 : error_set(err, -EUCLEAN, "it is empty, so what it held has been lost");
}

int database_file_connect(const char *path, sqlite3 **ret_db, struct error *err)
{
    sqlite3 *db = NULL;

    int fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno != EROFS)
        return error_set(err, -errno, "open %s: %m", path);

    int code = fd >= 0 && close(fd) == 0
                   ? sqlite3_open_v2(path, &db, OPEN_FLAGS | SQLITE_OPEN_READWRITE, NULL)
                   : open_on_read_only_disk(path, &db);
    int r = code == SQLITE_OK ? check_not_empty(db, err) : sql_failure(db, err);
    if (r < 0) {
        (void)sqlite3_close(db);
        return error_wrap(err, r, "%s", path);
    }
    *ret_db = db;
    return 0;
}

int database_file_open(const char *path, sqlite3 **ret_db, struct error *err)
{
    struct stat status;
    sqlite3 *db;
    int r;

    if (lstat(path, &status) < 0 && errno == ENOENT && (r = create(path, err)) < 0)
        return error_wrap(err, r, "create %s", path);
    if ((r = database_file_connect(path, &db, err)) < 0)
        return r;
    if ((r = schema_prepare(db, schema_steps, schema_version, err)) < 0) {
        (void)sqlite3_close(db);
        return error_wrap(err, r, "%s", path);
    }
    *ret_db = db;
    return 0;
}
