/* straggler.h - whether a GPU falls behind the busy GPUs of its model and job. */
#pragma once

#include "model/policy.h"

/* Whether in this minute it ran slower than its siblings, for another reason than more work. */
bool straggler_lags(const struct node *node, const struct policy *policy, const struct gpu *gpu,
                    const struct minute *minute);
