#include "cli/archive.h"

#include "base/clock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <zlib.h>

#define BLOCK_SIZE 512

/* POSIX's ustar. Numbers are octal text. */
struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8];
    char type, link[100], magic[6], version[2], unused[247];
};
_Static_assert(sizeof(struct header) == BLOCK_SIZE, "a header is one block");

static const char zeros[2 * BLOCK_SIZE];

void archive_add(struct buffer *archive, const char *name, const char *content, int64_t wall_ms)
{
    struct header header = {.mode = "0000644",
                            .uid = "0000000",
                            .gid = "0000000",
                            .type = '0',
                            .magic = "ustar",
                            .version = {'0', '0'}};
    size_t size = strlen(content);
    unsigned sum = ' ' * sizeof(header.checksum); /* the field itself counts as blanks */

    TEXT_COPY(header.name, name);
    TEXT_FORMAT(header.size, "%011zo", size);
    TEXT_FORMAT(header.time, "%011" PRIo64, (uint64_t)(wall_ms / SECOND_MS));
    FOR_EACH_OF(byte, (const unsigned char *)&header, sizeof(header))
        sum += *byte;
    TEXT_FORMAT(header.checksum, "%07o", sum);

    buffer_add_bytes(archive, &header, sizeof(header));
    buffer_add(archive, content);
    buffer_add_bytes(archive, zeros, (BLOCK_SIZE - size % BLOCK_SIZE) % BLOCK_SIZE);
}

int archive_write(struct buffer *archive, const char *path, struct error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return error_set(err, -errno, "create %s: %m; choose another name with --output", path);

    buffer_add_bytes(archive, zeros, sizeof(zeros));
    gzFile file = gzdopen(fd, "wb");
    bool written = gzfwrite(archive->data, archive->length, 1, file) == 1;
    if (gzclose(file) == Z_OK && written)
        return 0;

    int r = error_set(err, -errno, "write %s: %m", path);
    (void)unlink(path);
    return r;
}
