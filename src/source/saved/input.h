/* input.h - a file as blocks of clean UTF-8 lines, however it was packed, encoded or coloured. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define MIB (INT64_C(1) << 20)
#define LINE_MAX_MIB 1
#define LINE_MAX_BYTES (LINE_MAX_MIB * MIB)
#define UNPACKED_MAX_BYTES (4096 * MIB)
#define UNPACKED_MAX_RATIO 500 /* a flood of one line packs 350 to 1; zeros pack 1000 to 1 */

/* Lines that end in '\n', without NULs, carriage returns, escape sequences or special spaces.
 * Only the file's last line, and one that is too long, can lack the '\n'. */
struct block {
    const char *text; /* valid until the next read */
    size_t length;
    bool too_long; /* this is the start of a line, and its rest is dropped */
};

struct input;

/* "-" is standard input. Messages do not name the file. */
MUST_CHECK int input_open(const char *path, struct input **ret_input, struct error *err);
void input_close(struct input **input);

/* Returns 1 for a block and 0 at the end. Fails if the file is not text or breaks a limit. */
MUST_CHECK int input_read(struct input *input, struct block *ret_block, struct error *err);

/* Add all of a file to `text`. Fails if it is cut off, or holds more than `limit_mib` MiB. */
MUST_CHECK int input_read_all(const char *path, int limit_mib, struct buffer *text,
                              struct error *err);

/* The gzip stream broke off or is damaged. Its last, partial line was dropped. */
bool input_broke_off(const struct input *input);
