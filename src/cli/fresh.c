#include "cli/fresh.h"

#include "base/log.h"
#include "cli/ask.h"

#define POLL_US 100000
#define RESTART_MS (30 * SECOND_MS)
#define PATIENCE_MS (3 * MINUTE_MS)

const json_t *gpu_in_report(const json_t *report, const json_t *gpu)
{
    const json_t *entry;
    size_t i;

    json_array_foreach(json_object_get(report, "gpus"), i, entry)
        if (json_says(entry, "uuid", json_get_text(gpu, "uuid")))
            return entry;
    return NULL;
}

static bool gpu_is_behind(const json_t *gpu, enum freshness freshness, int64_t waited_ms)
{
    const char *state = json_get_text(gpu, "state");
    const json_t *age = json_object_get(gpu, freshness == FRESH_SAMPLE ? "sample_age_seconds"
                                                                       : "counters_age_seconds");

    if (!text_equal(state, gpu_state_name(GPU_ANSWERING)))
        return text_equal(state, gpu_state_name(GPU_WAITING)) && waited_ms < RESTART_MS;
    return json_number_value(age) * SECOND_MS > (double)waited_ms;
}

static bool is_behind(const json_t *report, const json_t *gpus, enum freshness freshness,
                      int64_t waited_ms)
{
    const json_t *gpu;
    size_t i;

    json_array_foreach(gpus ?: json_object_get(report, "gpus"), i, gpu)
        if (gpu_is_behind(gpus ? gpu_in_report(report, gpu) : gpu, freshness, waited_ms))
            return true;
    return json_says(json_object_get(report, "driver"), "state", "starting");
}

int fresh_report(const struct places *places, const json_t *gpus, enum freshness freshness,
                 json_t **ret_report, struct error *err)
{
    const int64_t from_ms = clock_steady_ms();

    for (bool told = false;; (void)usleep(POLL_US)) {
        const int64_t waited_ms = clock_steady_ms() - from_ms;
        AUTO_JSON json_t *report = NULL;

        int r = ask_agent(places, "/api/v1/report", NULL, &report, err);
        if (r < 0 && waited_ms >= RESTART_MS)
            return r;
        if (r < 0 && !TAKE_AS(told, true))
            log_line("the agent has gone; waiting up to %s for it", duration_text(RESTART_MS).text);
        if (r == 0 && !is_behind(report, gpus, freshness, waited_ms)) {
            if (ret_report)
                *ret_report = TAKE(report);
            return 0;
        }
        if (waited_ms >= PATIENCE_MS)
            return error_set(err, -ETIMEDOUT, "the agent has had no new readings for %s",
                             duration_text(waited_ms).text);
    }
}
