/* Writes root/dev/kmsg in the kernel's record format (Documentation/ABI/testing/dev-kmsg). */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sim/node/node.h"

enum {
    MESSAGE_SIZE = 1024,
    ESCAPED_SIZE = 4 * MESSAGE_SIZE,
    RECORD_SIZE = ESCAPED_SIZE + 64,
};

/* Read from the file, so that records which a user appended by hand are counted too. */
static uint64_t next_sequence(int fd)
{
    char tail[RECORD_SIZE + 1];
    off_t size = lseek(fd, 0, SEEK_END);
    ssize_t length = pread(fd, tail, RECORD_SIZE, size > RECORD_SIZE ? size - RECORD_SIZE : 0);
    tail[length > 0 ? length : 0] = '\0';

    uint64_t next = 0;
    char *rest = tail;
    for (char *line; (line = strsep(&rest, "\n"));) {
        size_t digits = strspn(line, "0123456789");
        if (digits > 0 && line[digits] == ',')
            next = strtoull(line + digits + 1, NULL, 10) + 1;
    }
    return next;
}

static void escape(const char *message, char escaped[static ESCAPED_SIZE])
{
    for (size_t i = 0; message[i] && i < MESSAGE_SIZE - 1; i++) {
        unsigned char byte = (unsigned char)message[i];
        if (byte < ' ' || byte > '~' || byte == '\\')
            escaped += snprintf(escaped, sizeof "\\x00", "\\x%02x", byte);
        else
            *escaped++ = (char)byte;
    }
    *escaped = '\0';
}

static int append(const struct node *node, int64_t uptime_us, int priority, unsigned count,
                  const char *message)
{
    int fd = open(NODE_PATH(node, "root/dev/kmsg"), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return -errno;
    char escaped[ESCAPED_SIZE], record[RECORD_SIZE];
    escape(message, escaped);
    uint64_t sequence = next_sequence(fd);
    int r = 0;
    for (unsigned i = 0; i < count && r == 0; i++) {
        int length = snprintf(record, sizeof record, "%d,%" PRIu64 ",%" PRId64 ",-;%s\n", priority,
                              sequence + i, uptime_us + i, escaped);
        if (write(fd, record, (size_t)length) < 0)
            r = -errno;
    }
    close(fd);
    return r;
}

int node_log_at(const struct node *node, int64_t uptime_us, int priority, const char *message)
{
    return append(node, uptime_us, priority, 1, message);
}

int node_log(const struct node *node, int priority, unsigned count, const char *format, ...)
{
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    int64_t uptime_us = (wall_clock_ns() - node->state->boot_time * SECOND_NS) / 1000;
    return append(node, uptime_us, priority, count, message);
}
