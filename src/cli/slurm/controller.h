/* controller.h - this node as Slurm's controller has it, through scontrol and squeue. */
#pragma once

#include "cli/slurm/hook.h"

struct node_state {
    bool drained;     /* or draining */
    bool rebooting;   /* by `scontrol reboot`, or about to be */
    char reason[512]; /* "" if there is none; without what Slurm has added to it */
    int64_t reason_wall_ms;
};

struct phrase controller_node_name(const struct hook *hook);

MUST_CHECK int controller_show(const struct hook *hook, struct node_state *ret_state,
                               struct error *err);

/* A NULL reason resumes the node. */
MUST_CHECK int controller_drain(const struct hook *hook, const char *reason, struct error *err);

/* Add the IDs of the jobs that are on the node, each between two line breaks. */
MUST_CHECK int controller_list_jobs(const struct hook *hook, struct buffer *ids, struct error *err);
