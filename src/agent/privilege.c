#include "agent/privilege.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>

struct account privilege_choose_account(const char *user)
{
    const struct passwd *entry = geteuid() == 0 ? getpwnam(user) : NULL;

    return entry ? (struct account){entry->pw_uid, entry->pw_gid}
                 : (struct account){geteuid(), getegid()};
}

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

int privilege_drop(const struct account *account, struct error *err)
{
    /* This fails for those who have no capabilities to regain. */
    for (cap_value_t capability = 0; cap_get_bound(capability) >= 0; capability++)
        (void)cap_drop_bound(capability);

    if (account->uid != geteuid() &&
        (setgroups(0, NULL) < 0 || setgid(account->gid) < 0 || setuid(account->uid) < 0))
        return error_set(err, -errno, "become user %u: %m", account->uid);

    cap_t none = cap_init();
    int r = cap_set_proc(none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : 0;
    (void)cap_free(none);
    return r < 0 ? error_set(err, r, "drop capabilities: %m") : 0;
}
