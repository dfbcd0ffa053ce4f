/* bare_loop.c - the probe's NVML calls at 1 Hz, and nothing else: nothing is sent, judged or kept.
 * It uses the probe's own schedule, so that the calls stay the same as the agent's. */
#include "base/log.h"
#include "source/nvml/session.h"

#include <poll.h>

static void on_entering(void *context, const struct nv_call *call)
{
}

static bool on_returned(void *context, int64_t spent_ns)
{
    return true;
}

int main(void)
{
    struct nv_session session = {.library.observer = {clock_steady_ns, on_entering, on_returned}};
    struct error err;

    if (nv_library_load(&session.library, "", &err) < 0 ||
        nv_session_open(&session, &(struct nv_options){SECOND_MS}, &err) != DRIVER_UP) {
        log_line("%s", err.message);
        return EXIT_FAILURE;
    }
    for (int64_t cycle_ms = clock_steady_ms(); !session.library.halted; cycle_ms += SECOND_MS) {
        (void)poll(NULL, 0, (int)MAX(cycle_ms - clock_steady_ms(), 0));
        nv_session_cycle(&session, cycle_ms);
    }
    nv_session_close(&session);
    return EXIT_FAILURE;
}
