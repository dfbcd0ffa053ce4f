#include "store/backup.h"

#include "base/file.h"
#include "base/memory.h"
#include "store/database_file.h"
#include "store/sql.h"
#include "store/store.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The agent can commit between two steps, and the copy then starts again. So that it ends all the
 * same, it takes the rest in one step once it has done the work of so many whole copies. */
#define STEP_PAGES 1024
#define COPIES_BEFORE_ONE_STEP 3

static int copy_pages(sqlite3 *from, sqlite3 *to, struct error *err)
{
    int code = SQLITE_OK, r;

    if ((r = sql_execute(from, "PRAGMA locking_mode = NORMAL", err)) < 0)
        return r;
    sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");
    if (!backup)
        return sql_failure(to, err);
    for (int64_t done = 0; code == SQLITE_OK; done += STEP_PAGES) {
        const int64_t patience = (int64_t)COPIES_BEFORE_ONE_STEP * sqlite3_backup_pagecount(backup);
        code = sqlite3_backup_step(backup, done <= patience ? STEP_PAGES : -1);
    }
    (void)sqlite3_backup_finish(backup);
    return code == SQLITE_DONE ? 0 : error_set(err, -EIO, "%s", sqlite3_errstr(code));
}

static int copy_as_owner(const char *store, struct file_rights rights, sqlite3 *to,
                         struct error *err)
{
    USE_FILE_RIGHTS(rights);
    sqlite3 *from;

    int r = database_file_connect(store, &from, err);
    if (r < 0)
        return r;
    r = copy_pages(from, to, err);
    (void)sqlite3_close(from);
    return r;
}

static int fill_draft(const char *store, struct file_rights rights, const char *draft,
                      struct error *err)
{
    sqlite3 *to = NULL;

    /* With no journal, the draft needs no file that the store's owner would have to create. */
    int r = sqlite3_open_v2(draft, &to, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK
                ? sql_execute(to, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF", err)
                : sql_failure(to, err);
    r = r ?: copy_as_owner(store, rights, to, err);
    if (r == 0 && (r = sql_check(to, "PRAGMA integrity_check", err)) < 0)
        error_prefix(err, "%s", store);
    (void)sqlite3_close(to);
    return r;
}

static int check_target(const char *store, const char *path, struct error *err)
{
    struct stat original, target;

    if (stat(store, &original) < 0)
        return error_set(err, -errno, "%s: %m", store);
    if (stat(path, &target) < 0)
        return 0;
    if (!S_ISREG(target.st_mode))
        return error_set(err, -EINVAL, "%s is no regular file; name the file to write", path);
    if (target.st_dev == original.st_dev && target.st_ino == original.st_ino)
        return error_set(err, -EINVAL, "%s is the store itself; name another file", path);
    return 0;
}

int store_backup(const char *state_dir, const char *path, struct error *err)
{
    AUTO_FREE char *directory = realpath(state_dir, NULL);
    if (!directory)
        return error_set(err, -errno, "%s: %m", state_dir);
    AUTO_FREE char *store = xasprintf("%s/" STORE_FILE, directory);
    int r = check_target(store, path, err);
    if (r < 0)
        return r;

    /* SQLite takes a name that starts with "file:" for a URI. */
    AUTO_FREE char *draft = xasprintf("%s%s.XXXXXX", *path == '/' ? "" : "./", path);
    AUTO_FD int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return error_set(err, -errno, "write %s: %m", path);

    r = fill_draft(store, file_rights_in(directory), draft, err);
    if (r == 0 && (r = fsync(fd) < 0 ? -errno : file_rename_durably(draft, path)) < 0)
        error_format(err, r, "write %s: %m", path);
    if (r < 0)
        (void)unlink(draft);
    return r;
}
