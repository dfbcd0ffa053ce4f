/* witness.h - the second opinions of the self-test. While each is taken, `turn` is called over and
 * over: it must run the event loop for a moment, and returns false once there is no time left. */
#pragma once

#include "base/error.h"
#include "judge/agreement.h"
#include "wire/spawn.h"

#include <event2/event.h>

struct patience {
    bool (*turn)(void *context);
    void *context;
};

/* Run the nvidia-smi in PATH with these two arguments, and add what it prints to `testimony`. */
MUST_CHECK int witness_nvidia_smi(const char *first, const char *second, struct patience patience,
                                  struct testimony *testimony, struct error *err);

/* What it takes to start a probe and hear it out. */
struct hearing {
    struct event_base *base;
    const char *library;
    struct probe_spawner spawner;
    struct patience patience;
};

/* Read everything once more with a new probe, and add it to `testimony`, all of whose GPUs must
 * answer. */
MUST_CHECK int witness_afresh(const struct hearing *hearing, struct testimony *testimony,
                              struct error *err);

/* Have a probe skip the first GPU, as one must when a GPU hangs or is released. Fails unless the
 * others answer and the probe has no descriptor of that GPU. `holder` is a probe that skips none.
 * Returns 1, or 0 with the reason in `err` if this machine cannot show it. */
MUST_CHECK int witness_skipping(const struct hearing *hearing, const struct testimony *testimony,
                                pid_t holder, struct error *err);

/* Have a probe read each GPU's settings and their limits, as `gpukeel config` does. */
MUST_CHECK int witness_settings(const struct hearing *hearing, const struct testimony *testimony,
                                struct error *err);
