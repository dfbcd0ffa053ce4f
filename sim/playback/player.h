/* player.h - answer NVML's calls from a recording. It neither waits nor opens anything. */
#pragma once

#include "base/error.h"
#include "sim/playback/functions.h"

/* In a node's directory. */
#define CALLS_FILE "recorded-calls.jsonl"
#define UNRECORDED_FILE "unrecorded-calls.txt"
#define STARTED_FILE "playback-started"
#define HUNG_ROOT "hung" /* like the node's root, but its device files never open */

/* A zeroed one needs player_init(). */
struct player {
    json_t *answers; /* for each question, an array of [call, position in its batch] */
    json_t *events;
    json_t *handles;
    json_t *skips;      /* of the probe whose calls are being added */
    json_t *unrecorded; /* the questions that had no answer, as keys */
    json_t *gpus;       /* their addresses in order, from the caller */
    json_t *refused;    /* likewise, as keys, those whose device files it could not open */
    bool lacks[CALL_COUNT];
};

struct event_set {
    char gpus[4096]; /* the name of each, as <NAME> */
    size_t next_event;
};

struct outcome {
    unsigned result;
    int64_t took_us;
    bool hangs;
    const char *opening; /* the address of the GPU that it hangs on, or "" */
    int signal;
};

void player_init(struct player *player);
void player_free(struct player *player);

/* Take a line that has a "probe" or a "call". */
MUST_CHECK int player_add(struct player *player, json_t *line, struct error *err);

/* Give the answer that was the latest `now_ms` into the recording, or else the first. */
struct outcome player_call(struct player *player, enum function_id function,
                           const union argument arguments[MAX_PARAMETERS], int64_t now_ms);
