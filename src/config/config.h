/* config.h - the INI file and its conf.d, turned into the model. */
#pragma once

#include "base/error.h"
#include "model/policy.h"

#define CONFIG_DEFAULT_PATH "/etc/gpukeel/gpukeel.conf"
#define CONFIG_NAME_MAX 64

struct config {
    int64_t interval_ms;
    int64_t call_timeout_ms;
    int64_t init_timeout_ms;
    int64_t let_sleep_ms;  /* 0: never let go of an idle GPU */
    int64_t history_bytes; /* 0: record nothing */
    char user[CONFIG_NAME_MAX];
    char admin_group[CONFIG_NAME_MAX];
    bool remote_api;
    bool repair_drift;
    struct policy policy;
    struct file_groups groups;
};

/* Read `path`, then the *.conf files of the conf.d beside it, in order of name; a later value wins.
 * NULL is the default path, which need not exist. An error names file, line and what is valid. */
MUST_CHECK int config_load(const char *path, struct config *ret_config, struct error *err);
