#include "wire/spawn.h"

#include "base/child.h"
#include "base/file.h"
#include "wire/courier.h"
#include "wire/probe.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define PROBE_PATH "../libexec/gpukeel/gpukeel-probe"

int probe_beacon_create(void)
{
    /* Sealed, because shrinking it would crash whoever else has mapped it. */
    AUTO_FD int fd = memfd_create("gpukeel-beacon", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, sizeof(struct probe_beacon)) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0)
        return -errno;
    return TAKE_FD(fd);
}

_Static_assert(COURIER_SOCKET_FD == PROBE_SOCKET_FD && COURIER_CONFIG_FD == PROBE_BEACON_FD,
               "both helpers are given a socket and a file in the same places");

/* Returns our end of its socket. `argument` may be NULL, and `log_fd` -1. */
static int spawn(const char *path, const char *argument, int file_fd, int log_fd, pid_t *ret_pid,
                 struct error *err)
{
    AUTO_FREE char *program = path_beside_program(path);
    const char *argv[] = {program, argument, log_fd < 0 ? NULL : PROBE_LOG_FLAG, NULL};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, -errno, "create a socket for %s: %m", program);
    AUTO_FD int ours = ends[0];
    AUTO_FD int theirs = ends[1];

    const int fds[] = {-1,
                       -1,
                       -1,
                       [PROBE_SOCKET_FD] = theirs,
                       [PROBE_BEACON_FD] = file_fd,
                       [PROBE_LOG_FD] = log_fd};
    int r = child_start(argv, fds, ARRAY_LEN(fds) - (log_fd < 0), ret_pid, err);
    return r < 0 ? r : TAKE_FD(ours);
}

int probe_spawn(const char *library, int beacon_fd, pid_t *ret_pid, struct error *err)
{
    return spawn(PROBE_PATH, library, beacon_fd, -1, ret_pid, err);
}

int probe_spawn_logged(const char *library, int beacon_fd, int log_fd, pid_t *ret_pid,
                       struct error *err)
{
    return spawn(PROBE_PATH, library, beacon_fd, log_fd, ret_pid, err);
}

int probe_spawn_by(struct probe_spawner spawner, const char *library, int beacon_fd, pid_t *ret_pid,
                   struct error *err)
{
    return spawner.spawn ? spawner.spawn(spawner.context, library, beacon_fd, ret_pid, err)
                         : probe_spawn(library, beacon_fd, ret_pid, err);
}

int courier_spawn(const struct buffer *files, pid_t *ret_pid, struct error *err)
{
    AUTO_FD int config = memory_file_create(files, err);

    return config < 0 ? config : spawn(COURIER_PATH, NULL, config, -1, ret_pid, err);
}
