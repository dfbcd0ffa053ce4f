#include "model/persistence.h"

const char *const persistence_names[PERSISTENCE_COUNT] = {
    [PERSISTENCE_UNKNOWN] = "unknown",       [PERSISTENCE_BY_DAEMON] = "daemon",
    [PERSISTENCE_LEGACY] = "legacy",         [PERSISTENCE_ON] = "daemon or legacy",
    [PERSISTENCE_OWN_HANDLE] = "own handle", [PERSISTENCE_NONE] = "none",
};

enum persistence persistence_of(const struct node *node, const struct gpu *gpu)
{
    const struct reading mode = gpu->readings[SIGNAL_PERSISTENCE];

    if (!reading_valid(mode))
        return PERSISTENCE_UNKNOWN;
    if (reading_clear(mode))
        return node->origin == ORIGIN_WATCHED ? PERSISTENCE_OWN_HANDLE : PERSISTENCE_NONE;

    /* The driver's tools go through the daemon whenever it runs (the driver's README). */
    switch (node->host.persistenced.service.running) {
    case ANSWER_YES:
        return PERSISTENCE_BY_DAEMON;
    case ANSWER_NO:
        return PERSISTENCE_LEGACY;
    default:
        return PERSISTENCE_ON;
    }
}

void persistence_withhold(const struct node *node, struct gpu *gpu)
{
    struct reading *mode = &gpu->readings[SIGNAL_PERSISTENCE];

    if (node->host.persistenced.out_of_reach && reading_clear(*mode))
        mode->state = READING_DENIED;
}

uint64_t persistence_fingerprint(const struct node *node)
{
    uint64_t fingerprint = 1;

    FOR_EACH_OF(gpu, node->gpus, node->gpu_count) {
        const struct reading mode = gpu->readings[SIGNAL_PERSISTENCE];
        fingerprint = 3 * fingerprint + (reading_valid(mode) || mode.state == READING_DENIED) +
                      reading_set(mode);
    }
    return fingerprint;
}
