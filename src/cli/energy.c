#include "cli/energy.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/fresh.h"
#include "model/signal.h"

#include <math.h>

static double reading(const json_t *gpu, enum signal signal)
{
    const json_t *value = json_object_get(json_object_get(gpu, "readings"), signals[signal].name);
    return value ? json_number_value(value) : NAN;
}

int energy_mark(const struct places *places, const json_t *gpus, struct energy_mark *ret_mark,
                struct error *err)
{
    AUTO_JSON json_t *report = NULL;
    const json_t *wanted;
    size_t i;

    int r = fresh_report(places, gpus, FRESH_SAMPLE, &report, err);
    if (r < 0)
        return r;

    const int64_t asked_ms = clock_steady_ms();
    struct energy_mark mark = {asked_ms};
    json_array_foreach(gpus, i, wanted) {
        const json_t *gpu = gpu_in_report(report, wanted);
        if (!text_equal(json_get_text(gpu, "state"), "answering"))
            return error_set(err, -ENODEV, "GPU %d has stopped answering; run `gpukeel status`",
                             (int)json_get_integer(wanted, "index"));

        double age_ms = json_number_value(json_object_get(gpu, "sample_age_seconds")) * SECOND_MS;
        mark.taken_ms = MIN(mark.taken_ms, asked_ms - (int64_t)age_ms);
        mark.joules += reading(gpu, SIGNAL_ENERGY);
        mark.watts += reading(gpu, SIGNAL_POWER);
    }
    *ret_mark = mark;
    return 0;
}

double energy_between(struct energy_mark before, struct energy_mark after, int64_t run_ms)
{
    /* Power is an average over a second, so the lower of the two is nearer to idle. */
    double idle_seconds = (double)(after.taken_ms - before.taken_ms - run_ms) / SECOND_MS;
    double joules = after.joules - before.joules - MIN(before.watts, after.watts) * idle_seconds;

    return joules > 0 ? joules : NAN;
}
