/* persistenced.c - the socket of nvidia-persistenced. The daemon keeps each GPU's mode in its own
 * memory, and NVML asks for it at one fixed path. Without that socket, persistence reads as off. */
#include "source/host/host.h"

#include "base/memory.h"
#include "model/persistence.h"

#include <fcntl.h>
#include <sys/stat.h>

#define OWN_FOLDER "/var/run/" PERSISTENCE_DAEMON

static bool holds_socket(int root, const char *folder)
{
    struct stat status;

    return fstatat(root, phrase_format("%s/socket", folder).text, &status, 0) == 0 &&
           S_ISSOCK(status.st_mode);
}

/* In the GPU Operator's driver container, or on the host itself; NULL if it is in neither. */
static const char *find_folder(int root)
{
    static const char *const folders[] = {"run/nvidia/driver/run/" PERSISTENCE_DAEMON,
                                          "run/" PERSISTENCE_DAEMON};

    FOR_EACH(folder, folders)
        if (holds_socket(root, *folder))
            return *folder;
    return NULL;
}

bool host_hides_persistenced(int root, const struct host *host)
{
    return !holds_socket(AT_FDCWD, OWN_FOLDER) &&
           (find_folder(root) ||
            (host->container && host->persistenced.service.running == ANSWER_YES));
}

/* The folder is linked, since the daemon makes a new socket whenever it starts. */
void host_link_persistenced(const char *root_path)
{
    AUTO_FREE char *absolute = realpath(root_path, NULL);
    AUTO_FD int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const char *folder = find_folder(root);
    struct stat own;

    if (!absolute || text_equal(absolute, "/") || !folder || holds_socket(AT_FDCWD, OWN_FOLDER))
        return;
    if (lstat(OWN_FOLDER, &own) == 0 && S_ISLNK(own.st_mode))
        (void)unlink(OWN_FOLDER);

    AUTO_FREE char *target = xasprintf("%s/%s", absolute, folder);
    (void)!symlink(target, OWN_FOLDER);
}
