/* watch.h - the pipeline that agent and CLI share: a node goes in, an assessment comes out.
 * It reads no clock and does no I/O: the time is node.now. */
#pragma once

#include "config/config.h"
#include "watch/holds.h"

struct watch {
    struct node node;
    struct config config;
    struct assessment assessment;
    struct holds holds;
    bool series; /* there is more than one sample, so conditions can be seen to last */
};

/* Load the configuration as config_load() does, and check the rules that it names. */
MUST_CHECK int watch_load_config(const char *path, struct config *ret_config, struct error *err);

struct watch *watch_new(const struct config *config, enum origin origin);
void watch_free(struct watch *watch);
void watch_cleanup(struct watch **watch);
#define AUTO_WATCH AUTO(watch_cleanup)

/* Fold the GPUs' fresh readings into their past. */
void watch_note_sample(struct watch *watch);

/* Bring the assessment up to date. */
void watch_judge(struct watch *watch);
