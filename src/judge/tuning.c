#include "judge/tuning.h"

#include "base/text.h"

#include <math.h>

/* NVML averages power over a second, and a shorter run is mostly the program's start. */
#define SECONDS_MIN 1.0

/* Of the lowest cap. A GPU that draws less on average has hardly met it. */
#define DRAW_MIN 0.5

static double mean(const double values[], size_t count)
{
    double sum = 0;

    FOR_EACH_OF(value, values, count)
        sum += *value;
    return sum / (double)count;
}

/* Half the range, over the mean: with so few runs a standard deviation would flatter. */
static double spread(const double values[], size_t count)
{
    double least = INFINITY, most = 0;

    FOR_EACH_OF(value, values, count) {
        least = MIN(least, *value);
        most = MAX(most, *value);
    }
    return count < 2 ? NAN : (most - least) / 2 / mean(values, count);
}

static double slowdown(const struct trial *trial, const struct trial *base)
{
    return mean(trial->seconds, trial->run_count) / mean(base->seconds, base->run_count) - 1;
}

static json_t *trial_json(const struct trial *trial, const struct trial *base)
{
    const double joules = mean(trial->joules, trial->run_count);
    json_t *object = json_object();

    json_put(object, "cap_watts", json_figure(trial->cap_watts));
    json_put(object, "runs", json_figure((double)trial->run_count));
    json_put(object, "seconds", json_figure(mean(trial->seconds, trial->run_count)));
    json_put(object, "seconds_spread", json_figure(spread(trial->seconds, trial->run_count)));
    json_put(object, "slowdown", json_figure(slowdown(trial, base)));
    json_put(object, "joules", json_figure(joules));
    json_put(object, "joules_spread", json_figure(spread(trial->joules, trial->run_count)));
    json_put(object, "work_per_joule", json_figure(mean(base->joules, base->run_count) / joules));
    return object;
}

/* Why the runs say nothing about caps, or null. `harmless` is the lowest cap, if it cost little. */
static json_t *flaw_json(const struct trial *base, const struct trial *harmless, size_t gpu_count)
{
    const double seconds = mean(base->seconds, base->run_count),
                 watts = mean(base->joules, base->run_count) / seconds / (double)gpu_count;

    if (seconds < SECONDS_MIN)
        return json_text("the benchmark is too short to measure; give it many seconds of work");
    if (harmless && watts < DRAW_MIN * harmless->cap_watts)
        return json_text(
            phrase_format("the benchmark drew only %.0f W a GPU; does it use these GPUs?", watts)
                .text);
    return json_null();
}

json_t *tuning_compare(const struct trial trials[], size_t count, size_t gpu_count, double allowed)
{
    json_t *rows = json_array();
    size_t best = 0;

    FOR_EACH_OF(trial, trials, count)
        json_push(rows, trial_json(trial, trials));

    /* A lower cap is never really faster, so one that seems so below a slow one is luck. */
    while (best + 1 < count && slowdown(&trials[best + 1], trials) <= allowed)
        best++;

    double noise = spread(trials[0].seconds, trials[0].run_count) +
                   spread(trials[best].seconds, trials[best].run_count);
    json_t *result = json_pack("{so so}", "caps", rows, "allowed_slowdown", json_figure(allowed));
    json_t *flaw = flaw_json(trials, best + 1 == count ? &trials[best] : NULL, gpu_count);
    const bool sound = json_is_null(flaw);

    json_put(result, "flaw", flaw);
    json_put(result, "best", sound ? json_integer((json_int_t)best) : json_null());
    json_put(result, "best_cap_watts", json_figure(sound ? trials[best].cap_watts : NAN));
    json_put(result, "certain", json_boolean(sound && noise <= allowed));
    return result;
}
