/* persistence.h - what keeps a GPU initialised while no job has it open. */
#pragma once

#include "model/node.h"

#define PERSISTENCE_DAEMON "nvidia-persistenced"

/* From nvidia-persistenced's source: it onlines the GPUs' NUMA nodes, and offlines them as it ends.
 */
#define PERSISTENCE_NEEDED_ON_GRACE \
    PERSISTENCE_DAEMON " is never stopped on Grace, where that takes the GPUs' memory offline"

enum persistence {
    PERSISTENCE_UNKNOWN,
    PERSISTENCE_BY_DAEMON,
    PERSISTENCE_LEGACY,     /* a flag in the kernel module, lost with it */
    PERSISTENCE_ON,         /* by one of those two; the host's processes cannot be seen */
    PERSISTENCE_OWN_HANDLE, /* off, but the agent has the GPU open, which hides the symptoms */
    PERSISTENCE_NONE,
    PERSISTENCE_COUNT,
};

extern const char *const persistence_names[PERSISTENCE_COUNT];

enum persistence persistence_of(const struct node *node, const struct gpu *gpu);

/* "Off" means nothing while the daemon is out of the library's reach, so take it back. */
void persistence_withhold(const struct node *node, struct gpu *gpu);

/* Changes whenever persistence does on any GPU, or a GPU comes or goes. */
uint64_t persistence_fingerprint(const struct node *node);
