#include "source/saved/input.h"

#include "base/memory.h"
#include "base/text.h"
#include "source/saved/encoding.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <zlib.h>

#define CHUNK_BYTES (128 * 1024) /* stays in the processor's cache between passes */
#define RATIO_FROM_BYTES (64 * MIB)

struct input {
    gzFile file;
    enum encoding encoding;
    int64_t total_bytes;
    bool ended, broke_off;
    bool dropping;         /* the rest of a line that is too long */
    size_t handed, filled; /* of `text`: what the last block took, and all of it */
    char text[LINE_MAX_BYTES + 2 * CHUNK_BYTES];
    char wide[CHUNK_BYTES];
};

int input_open(const char *path, struct input **ret_input, struct error *err)
{
    struct stat status;

    AUTO_FD int fd = text_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                           : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(err, -errno, "%m");
    if (S_ISDIR(status.st_mode))
        return error_set(err, -EISDIR, "a directory; name the files in it");
    gzFile file = gzdopen(fd, "rb");
    if (!file)
        return error_set(err, -ENOMEM, "%m");
    (void)TAKE_FD(fd);
    (void)gzbuffer(file, CHUNK_BYTES / 4); /* small enough for plain files to bypass it */

    *ret_input = NEW(struct input);
    (*ret_input)->file = file;
    return 0;
}

void input_close(struct input **input)
{
    if (*input)
        (void)gzclose((*input)->file);
    free(TAKE(*input));
}

bool input_broke_off(const struct input *input)
{
    return input->broke_off;
}

static int check_unpacked_size(struct input *input, struct error *err)
{
    if (input->total_bytes < RATIO_FROM_BYTES || gzdirect(input->file))
        return 0;
    int64_t packed_bytes = gzoffset(input->file); /* -1 on a pipe */
    if (input->total_bytes <= UNPACKED_MAX_BYTES &&
        (packed_bytes <= 0 || input->total_bytes / packed_bytes <= UNPACKED_MAX_RATIO))
        return 0;
    return error_set(err, -EFBIG,
                     "unpacks to more than %" PRId64 " MiB or %d times its size; if that is right, "
                     "try: gzip -dc FILE | gpukeel diagnose -",
                     UNPACKED_MAX_BYTES / MIB, UNPACKED_MAX_RATIO);
}

/* Add one chunk to the text. zlib returns less than was asked for only at the end. */
static int fill(struct input *input, struct error *err)
{
    char *chunk = input->text + input->filled;
    bool first = input->total_bytes == 0;
    int status, count = gzread(input->file, chunk, CHUNK_BYTES);

    (void)gzerror(input->file, &status);
    if (status == Z_ERRNO)
        return error_set(err, -errno, "%m");
    size_t length = (size_t)MAX(count, 0);
    input->broke_off = status != Z_OK;
    input->ended = length < CHUNK_BYTES;
    input->total_bytes += (int64_t)length;

    if (first)
        input->encoding = encoding_detect(chunk, length);
    if (input->encoding != ENCODING_UTF8)
        length =
            encoding_convert(input->encoding, memcpy(input->wide, chunk, length), length, chunk);
    const char *refusal = first ? encoding_refusal(chunk, length) : NULL;
    if (refusal)
        return error_set(err, -EILSEQ, "%s", refusal);
    input->filled += length;
    return check_unpacked_size(input, err);
}

/* The length of the whole lines. A final CR waits, since its LF may be next. */
static size_t whole_length(const struct input *input)
{
    if (input->ended && !input->broke_off)
        return input->filled;
    const char *end = memrchr(input->text, '\n', input->filled);
    if (!end && input->filled > 1)
        end = memrchr(input->text, '\r', input->filled - 1);
    if (!end && input->filled > LINE_MAX_BYTES)
        end = memrchr(input->text, '\0', input->filled);
    return end ? (size_t)(end + 1 - input->text) : 0;
}

static int take_lines(struct input *input, struct block *ret_block, struct error *err)
{
    input->filled -= input->handed;
    memmove(input->text, input->text + input->handed, input->filled);
    input->handed = 0;
    while (input->handed == 0 && !input->ended && input->filled <= LINE_MAX_BYTES) {
        int r = fill(input, err);
        if (r < 0)
            return r;
        input->handed = whole_length(input);
    }

    bool too_long = input->handed == 0 && input->filled > LINE_MAX_BYTES;
    if (too_long)
        input->handed = input->filled;
    *ret_block = (struct block){input->text, encoding_clean(input->text, input->handed), too_long};
    return input->handed > 0;
}

int input_read(struct input *input, struct block *ret_block, struct error *err)
{
    struct block block;

    int r = take_lines(input, &block, err);
    if (r <= 0)
        return r;
    if (input->dropping) {
        const char *end = memchr(block.text, '\n', block.length);
        size_t dropped = end ? (size_t)(end + 1 - block.text) : block.length;
        block.text += dropped;
        block.length -= dropped;
    }
    input->dropping = block.too_long;
    *ret_block = block;
    return 1;
}

int input_read_all(const char *path, int limit_mib, struct buffer *text, struct error *err)
{
    AUTO(input_close) struct input *input = NULL;
    struct block block;

    int r = input_open(path, &input, err);
    while (r >= 0 && (r = input_read(input, &block, err)) > 0) {
        if (block.too_long)
            return error_set(err, -E2BIG, "a line is longer than %d MiB", LINE_MAX_MIB);
        buffer_add_bytes(text, block.text, block.length);
        if ((int64_t)text->length > limit_mib * MIB)
            return error_set(err, -EFBIG, "larger than the limit of %d MiB", limit_mib);
    }
    if (r == 0 && input->broke_off)
        return error_set(err, -EBADMSG, "a gzip file that is cut off; copy it again");
    return r;
}
