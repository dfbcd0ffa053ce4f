/* slurm_section.h - the [slurm] section of the config file. */
#pragma once

#include "config/ini_file.h"
#include "model/setting.h"

#define SLURM_VALUE_MAX 200
#define SLURM_DEADLINE_MS 5000

/* What a job may ask for, in watts or MHz; for the compute mode, a bit in `most` for each. */
struct setting_bounds {
    uint32_t least, most; /* `most` is 0 where it may not ask */
};

struct slurm_config {
    bool enabled, drain, resume, drain_on_error, kill_leftovers, shared_gpus;
    int64_t leftover_wait_ms;
    char gpu_order[SLURM_VALUE_MAX]; /* "auto", "minor", "pci", or a list of minor numbers */
    char bin_dir[SLURM_VALUE_MAX], slurm_conf[SLURM_VALUE_MAX];
    struct setting_bounds bounds[SETTING_COUNT];
};

#define SLURM_CONFIG_DEFAULTS                                                          \
    {                                                                                  \
        .enabled = true, .resume = true, .leftover_wait_ms = 2000, .gpu_order = "auto" \
    }

MUST_CHECK int slurm_section_read(struct slurm_config *slurm, const struct ini_entry *entry,
                                  struct error *err);
