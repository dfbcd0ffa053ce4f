/* functions.h - what NVML's parameters are, and how a recorded answer gets into them.
 * Sizes and offsets come from here and never from the recording, which is untrusted. */
#pragma once

#include "base/json.h"

#define MAX_PARAMETERS 5

/* Linux gives out no PID above this. */
#define LAST_REAL_PID 4194304

enum function_id {
#define PLAYS(name, ...) CALL_##name,
#include "sim/playback/functions.def"
#undef PLAYS
    CALL_COUNT,
};

struct layout {
    enum {
        AS_INTEGER,
        AS_PID,
        AS_REAL,
        AS_NUMBER, /* a real or an integer, as it was written */
        AS_TEXT,
        AS_UUID,
        AS_HANDLE,
        AS_MEMBERS,
    } form;
    size_t size;
    const struct member *members; /* up to one without a name */
};

struct member {
    const char *name; /* in the recording */
    size_t offset;
    struct layout layout;
    size_t length; /* of an array, or 0 */
    bool asks;     /* an unsigned that the caller fills in */
};

struct parameter {
    enum {
        IS_NONE,
        IS_ANY, /* has no bearing on the answer */
        IS_GPU,
        IS_NUMBER,
        IS_OUT,
        IS_TEXT,   /* the next argument is the room for it */
        IS_LENGTH, /* of the list: first the room, then how many there are */
        IS_LIST,
        IS_BATCH, /* of questions that are each answered by themselves */
    } role;
    const struct layout *layout;
};

extern const struct played_function {
    const char *name;
    struct parameter parameters[MAX_PARAMETERS];
} played_functions[CALL_COUNT];

union argument {
    uintptr_t word;
    void *pointer;
};

/* The members that ask, as a recording has them; NULL if there are none. */
json_t *layout_question(const struct layout *layout, const void *at);

/* Whatever is missing from `answer`, or of another type, becomes 0. A handle is the address of its
 * name in `handles`, an object that gains each new one. */
void layout_fill(const struct layout *layout, void *at, const json_t *answer, json_t *handles);
