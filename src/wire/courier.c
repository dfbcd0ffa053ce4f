#include "wire/courier.h"

#include "base/child.h"
#include "base/file.h"

#include <sys/socket.h>

int courier_spawn(const struct buffer *files, pid_t *ret_pid, struct error *err)
{
    AUTO_FREE char *program = path_beside_program("../libexec/gpukeel/gpukeel-courier");
    AUTO_FD int config = memory_file_create(files, err);
    int ends[2];

    if (config < 0)
        return config;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, -errno, "create a socket for the courier: %m");
    AUTO_FD int ours = ends[0];
    AUTO_FD int theirs = ends[1];

    const int fds[] = {-1, -1, -1, [COURIER_SOCKET_FD] = theirs, [COURIER_CONFIG_FD] = config};
    int r = child_start((const char *[]){program, NULL}, fds, ARRAY_LEN(fds), ret_pid, err);
    return r < 0 ? r : TAKE_FD(ours);
}
