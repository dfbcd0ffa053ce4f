/* transcript.h - the lines of a recording, and the names that stand in them for private ones.
 * One real name always gets the same alias, which is a serial number and so gives nothing away. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "base/text.h"

struct transcript {
    int fd;          /* the lines so far */
    int status;      /* the first failure to write one */
    json_t *aliases; /* for each kind of name, the number of each real one */
    json_t *pids;    /* the real PIDs that were given an alias, as keys */
};

/* Add a line, and take over the reference to it. Every UUID in it is replaced. */
void transcript_add(struct transcript *transcript, json_t *line);

/* Add a file of the host, whose text is reduced to printable ASCII. Paths start at the root. */
void transcript_add_file(struct transcript *transcript, const char *path, const char *format, ...)
    PRINTF_LIKE(3);
void transcript_add_bytes(struct transcript *transcript, const char *path, const void *bytes,
                          size_t length);
void transcript_add_directory(struct transcript *transcript, const char *path);
void transcript_add_link(struct transcript *transcript, const char *path, const char *target);

/* 1 for the first name of its kind, and so on. */
int alias_number(struct transcript *transcript, const char *kind, const char *real);

/* Those of NVIDIA's own programs and of gpukeel stay. */
struct phrase alias_process_name(struct transcript *transcript, const char *real);
struct phrase alias_serial(struct transcript *transcript, const char *real);

/* Beyond all that Linux gives out, so that playback can never signal a real process. */
int64_t alias_pid(struct transcript *transcript, int64_t real);

bool text_holds_uuid(const char *text);
