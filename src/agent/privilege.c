#include "agent/privilege.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Root's CLI may have made the store before the agent first ran. */
static void hand_over(int directory_fd, const char *name, const struct account *account)
{
    AUTO_FD int fd = openat(directory_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    /* The account may have planted a link to a file that is not its own. */
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1)
        (void)!fchownat(fd, "", account->uid, account->gid, AT_EMPTY_PATH);
}

int privilege_prepare_directory(const char *path, const struct account *account, struct error *err)
{
    int r = directory_create(path, 0755, err);
    if (r < 0 || account->uid == geteuid())
        return r;

    AUTO_DIR DIR *directory = directory_open_at(AT_FDCWD, path);
    if (!directory || fchown(dirfd(directory), account->uid, account->gid) < 0)
        return error_set(err, -errno, "hand %s over to the agent's user: %m", path);
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (text_after(entry->d_name, "gpukeel."))
            hand_over(dirfd(directory), entry->d_name, account);
    return 0;
}
