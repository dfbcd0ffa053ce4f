/* witness.h - the second opinions of the self-test. While each is taken, `turn` is called over and
 * over: it must run the event loop for a moment, and returns false once there is no time left. */
#pragma once

#include "base/error.h"
#include "judge/agreement.h"

#include <event2/event.h>

struct patience {
    bool (*turn)(void *context);
    void *context;
};

/* Run the nvidia-smi in PATH with these two arguments, and add what it prints to `testimony`. */
MUST_CHECK int witness_nvidia_smi(const char *first, const char *second, struct patience patience,
                                  struct testimony *testimony, struct error *err);

/* Read everything once more, with a probe that opens the GPUs of `testimony` by their addresses, as
 * one must when another GPU hangs or is released. Fails unless all of them answer. Returns 1, or
 * 0 if it had to go by index because the driver hides an address. */
MUST_CHECK int witness_by_address(struct event_base *base, const char *library,
                                  struct patience patience, struct testimony *testimony,
                                  struct error *err);
