#include "wire/courier.h"

#include "base/child.h"
#include "base/file.h"

#include <fcntl.h>
#include <sys/wait.h>

#define REPLY_MAX (64 << 20) /* the courier has a lower limit */

int courier_query(const json_t *order, struct buffer *reply, struct error *err)
{
    AUTO_FREE char *program = path_beside_program(COURIER_PATH);
    AUTO_FREE char *text = json_dumps(order, JSON_COMPACT);
    AUTO_FD int input = memory_file_create(&(struct buffer){text, strlen(text)}, err);
    int ends[2], status = 0;
    pid_t pid;

    if (input < 0)
        return input;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, -errno, "create a pipe for the courier: %m");
    AUTO_FD int output = ends[0];
    int r = child_start((const char *[]){program, COURIER_QUERY, NULL},
                        (int[]){input, ends[1], STDERR_FILENO}, 3, &pid, err);
    (void)close(ends[1]);
    if (r < 0 || (r = fd_read_all(output, "the courier's reply", REPLY_MAX, reply, err)) < 0)
        return r;
    (void)waitpid(pid, &status, 0);
    return status != 0 && reply->length == 0 ? error_set(err, -EIO, "%s failed", program) : 0;
}
