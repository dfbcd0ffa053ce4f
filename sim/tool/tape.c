#include "sim/tool/tape.h"

#include <zlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "sim/playback/player.h"

#define FORMAT 1
#define MAX_MEBIBYTES 64
#define MAX_LINE_BYTES (1 << 20)
#define MAKE_ONE "`gpukeel selftest --record FILE` makes one"

/* zlib passes a file that is not packed through. */
static int unpack(const char *path, struct buffer *content, struct error *err)
{
    gzFile file = gzopen(path, "rbe");
    char block[65536];
    int length = 0, status;

    if (!file)
        return error_set(err, -errno, "%m");
    while (content->length <= MAX_MEBIBYTES << 20 &&
           (length = gzread(file, block, sizeof block)) > 0)
        buffer_add_bytes(content, block, (size_t)length);
    const int failure = errno;
    (void)gzerror(file, &status);
    (void)gzclose(file);
    if (status == Z_ERRNO)
        return error_set(err, -failure, "%m");
    if (status != Z_OK)
        return error_set(err, -EBADMSG,
                         "its gzip stream is damaged or cut off; get the file again");
    if (length > 0)
        return error_set(err, -EFBIG,
                         "it is larger than the limit of %d MiB; record for a shorter time",
                         MAX_MEBIBYTES);
    return 0;
}

static int take_heading(struct tape *tape, json_t *line, struct error *err)
{
    const int64_t format = json_get_integer(line, "gpukeel_recording");
    const char *library = json_get_text(line, "library");

    if (format < 1)
        return error_set(err, -EBADMSG, "this is not how a recording starts; " MAKE_ONE);
    if (format > FORMAT)
        return error_set(
            err, -EBADMSG,
            "its format is newer than %d; use the gpukeel-sim of the version that recorded it",
            FORMAT);
    if (library[strspn(library, "0123456789.")] || strlen(library) > 16)
        return error_set(err, -EBADMSG, "\"library\" must be a version such as 550.90.07");
    tape->heading = json_incref(line);
    return 0;
}

static int take_line(struct tape *tape, struct player *player, const char *text, bool *ended,
                     struct error *err)
{
    if (strlen(text) > MAX_LINE_BYTES)
        return error_set(err, -EFBIG, "it is longer than the limit of 1 MiB");

    AUTO_JSON json_t *line = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    if (!tape->heading)
        return take_heading(tape, line, err);
    if (!json_is_object(line))
        return error_set(err, -EBADMSG,
                         "it is not a whole JSON object; get the file again, as an attachment");
    if (TAKE_AS(*ended, json_object_get(line, "end") != NULL))
        return error_set(err, -EBADMSG,
                         "it follows the recording's end; give one recording at a time");
    if (*ended)
        return 0;
    if (!json_object_get(line, "call") && !json_object_get(line, "probe"))
        return tape_add_host_line(tape, line, err);
    buffer_printf(&tape->calls, "%s\n", text);
    return player_add(player, line, err);
}

static int take_lines(struct tape *tape, char *rest, struct error *err)
{
    AUTO(player_free) struct player player;
    bool ended = false;

    player_init(&player);
    for (size_t number = 1; rest && *rest; number++) {
        const size_t length = strcspn(rest, "\r\n");
        char *line = rest;

        rest += length + (text_after(rest + length, "\r\n") ? 2 : rest[length] != '\0');
        line[length] = '\0';
        int r = *text_trim(line) ? take_line(tape, &player, text_trim(line), &ended, err) : 0;
        if (r < 0)
            return error_wrap(err, r, "line %zu", number);
    }
    memcpy(tape->lacks, player.lacks, sizeof player.lacks);
    if (!tape->heading)
        return error_set(err, -EBADMSG, "it holds no recording; " MAKE_ONE);
    return ended
               ? 0
               : error_set(err, -EBADMSG,
                           "it is cut off before its last line, {\"end\":...}; get the file again");
}

int tape_read(const char *path, struct tape *tape, struct error *err)
{
    AUTO_BUFFER struct buffer content = {0};

    tape->host = json_object();
    int r = unpack(path, &content, err);
    if (r == 0) {
        if (text_after(buffer_text(&content), "\xef\xbb\xbf"))
            buffer_consume(&content, 3);
        r = take_lines(tape, content.data, err);
    }
    return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}

void tape_free(struct tape *tape)
{
    json_decref(tape->heading);
    json_decref(tape->host);
    buffer_free(&tape->calls);
    buffer_free(&tape->log);
}
