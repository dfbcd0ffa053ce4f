/* agreement.h - whether our readings and nvidia-smi's tell the same story. The two cannot look at
 * the same instant, so each looks several times, and what is compared is the range that each saw.
 */
#pragma once

#include "base/json.h"
#include "model/node.h"

struct span {
    bool seen;
    double least, most;
    enum reading_state absence; /* the last reason given for having no value */
};

struct seen_gpu {
    int index;
    struct gpu_identity id;
    struct span spans[SIGNAL_FIRST_FROM_HOST];
};

/* All that one side has seen. It starts zeroed. */
struct testimony {
    struct seen_gpu *gpus;
    size_t gpu_count;
};

void testimony_add(struct testimony *testimony, const struct node *node);
void testimony_free(struct testimony *testimony);

/* An array of {gpu, reading, outcome, gpukeel, nvidia_smi}, which docs/hardware.md describes. It
 * holds no UUID and no serial number. `node` is the live one. */
json_t *agreement_judge(const struct node *node, const struct testimony *ours,
                        const struct testimony *theirs);

/* How many of its rows have this outcome. */
size_t agreement_count(const json_t *rows, const char *outcome);
