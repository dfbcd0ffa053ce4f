#include "wire/spawn.h"

#include "base/child.h"
#include "base/file.h"
#include "wire/probe.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

int probe_beacon_create(void)
{
    /* Sealed, because shrinking it would crash whoever else has mapped it. */
    AUTO_FD int fd = memfd_create("gpukeel-beacon", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, sizeof(struct probe_beacon)) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0)
        return -errno;
    return TAKE_FD(fd);
}

int probe_spawn(const char *library, int beacon_fd, pid_t *ret_pid, struct error *err)
{
    AUTO_FREE char *program = path_beside_program("../libexec/gpukeel/gpukeel-probe");
    const char *argv[] = {program, library, NULL};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, -errno, "create a socket for the probe: %m");
    AUTO_FD int ours = ends[0];
    AUTO_FD int theirs = ends[1];

    const int fds[] = {-1, -1, -1, [PROBE_SOCKET_FD] = theirs, [PROBE_BEACON_FD] = beacon_fd};
    int r = child_start(argv, fds, ARRAY_LEN(fds), ret_pid, err);
    return r < 0 ? r : TAKE_FD(ours);
}
