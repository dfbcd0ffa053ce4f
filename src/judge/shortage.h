/* shortage.h - the figures in an out-of-memory error of PyTorch, TensorFlow, JAX or CUDA itself. */
#pragma once

#include "base/json.h"

enum shortage_size {
    SIZE_ASKED,
    SIZE_CAPACITY, /* of the GPU or MIG slice */
    SIZE_FREE,
    SIZE_OWN,       /* all that the failing process holds */
    SIZE_ALLOCATED, /* in use by its tensors */
    SIZE_POOL,      /* that, and what its allocator has cached */
    SIZE_CACHED,    /* in the pool, but not in use */
    SIZE_OTHERS,    /* held by other processes */
    SIZE_COUNT,
};

struct shortage {
    double bytes[SIZE_COUNT]; /* NAN where the message does not tell */
    int64_t gpu;              /* as the program numbers them, or -1 */
    int64_t other_pid;        /* the largest other process that it names, or 0 */
};

/* Whether the text, which is untrusted, has such an error. */
bool shortage_parse(const char *text, struct shortage *ret_shortage);

json_t *shortage_to_json(const struct shortage *shortage);
struct shortage shortage_from_json(const json_t *json);
