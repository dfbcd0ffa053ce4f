/* hook.h - one run of a Slurm hook. Its work is done in a child process, so that neither a crash
 * nor a hang of ours can hold up a job or drain a node. */
#pragma once

#include "base/json.h"
#include "config/config.h"
#include "config/places.h"

#define REASON_MAX 200
#define HOOK_TEXT_MAX 8192

/* All that the child leaves to its parent, kept up to date as it goes. */
struct hook_result {
    enum verdict verdict;
    bool drain, drain_on_error; /* as configured; off until the configuration has been read */
    bool refuses;               /* the job, which could not run on its GPUs */
    bool finished;
    char reason[REASON_MAX];  /* why the node fails */
    char text[HOOK_TEXT_MAX]; /* escaped lines */
};

enum agent_reach {
    AGENT_ABSENT,
    AGENT_SLOW, /* it runs, and so has the store to itself */
    AGENT_ANSWERS,
};

struct hook {
    const char *name;
    const struct places *places;
    struct config config;
    int64_t deadline_ms;
    struct hook_result *result;
    json_t *report; /* owned; see hook_read_report() */
    enum agent_reach agent;
    bool has_store;  /* the agent is absent, and its store can be used */
    bool gives_gpus; /* it is the prolog */
};

/* Returns the exit status that Slurm is to see. */
int hook_run(const char *name, const struct places *places, bool json,
             void (*work)(struct hook *hook));

void hook_say(struct hook *hook, const char *format, ...) PRINTF_LIKE(2);

/* Say that it is gpukeel, and not a GPU, that has failed. */
void hook_give_up(struct hook *hook, const char *why);

/* From the agent, or else from the GPUs. On failure the hook has given up. */
MUST_CHECK int hook_read_report(struct hook *hook);

/* Ask the agent, or while it is stopped, its store. A slow agent is only sent changes, which it
 * makes when it catches up. Takes over `body`, which may be NULL. After a failure it says "cannot
 * `purpose`", and returns NULL. */
json_t *hook_ask(struct hook *hook, const char *purpose, const char *route, json_t *body);

/* Set verdict and reason from the admission of these GPUs, and say their findings. `gpus` holds
 * positions in the report; NULL stands for the node. */
void hook_judge(struct hook *hook, const struct gpu_set *gpus);

bool finding_touches(const json_t *finding, const struct gpu_set *gpus);
