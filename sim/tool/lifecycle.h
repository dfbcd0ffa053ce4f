/* lifecycle.h - what starts and ends on a node: boots, the driver, GPUs and their processes. */
#pragma once

#include "sim/tool/request.h"

#define MAX_UPTIME_SECONDS (INT64_C(3650) * 86400)

/* Begins a new kernel log, for a boot that was uptime seconds ago. */
MUST_CHECK int boot_begin(struct node *node, int64_t uptime, struct error *err);

/* Logs the load, starts the daemons, and starts every GPU afresh. */
void driver_load(struct node *node);
void driver_unload(struct node *node);

/* Ends the GPU's processes and handles, and forgets what a reset forgets. */
void gpu_restart(struct node *node, struct gpu *gpu);

/* Takes the process off the GPU, and out of /proc once it is on no other. */
void process_end(struct node *node, struct gpu *gpu, struct process *process);

/* Writes /proc/PID for an invented process on a GPU. cgroup may be NULL. */
MUST_CHECK int process_show(struct node *node, const struct gpu *gpu, const struct process *process,
                            const char *cgroup, struct error *err);

void fabric_manager_start(struct node *node);
