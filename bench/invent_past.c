/* Give the simulated node that the environment names a made-up past: invent_past 30d */
#include "base/file.h"
#include "base/log.h"
#include "watch/invented_past.h"
#include "watch/look.h"

#include <sysexits.h>

static int invent(const struct places *places, int64_t span_ms, struct error *err)
{
    struct config config;
    int r;

    if ((r = watch_load_config(places->config, &config, err)) < 0 ||
        (r = directory_create(places->state_dir, 0755, err)) < 0)
        return r;

    AUTO_WATCH struct watch *watch = watch_new(&config, ORIGIN_ONE_LOOK);
    watch->node.now = clock_now();
    if ((r = watch_open_store(watch, places->state_dir, (struct store_options){true}, err)) < 0 ||
        (r = watch_look(watch, places, (struct look_options){MINUTE_MS}, err)) < 0)
        return r;
    FOR_EACH(reading, watch->node.host.readings)
        reading->state = READING_VALID;
    watch_invent_past(watch, span_ms, past_story_of_training, NULL);
    return 0;
}

int main(int argc, char **argv)
{
    struct places places;
    struct operands operands;
    struct error err;
    int64_t span_ms;

    places_init(&places);
    if (!getenv("GPUKEEL_SIM_NODE") ||
        options_parse(argv + 1, (const struct flag *const[]){places.flags, NULL}, &operands, &err) <
            0 ||
        operands.count != 1 || duration_parse(operands.words[0], &span_ms) < 0) {
        log_line("usage: gpukeel-sim run --node DIR -- invent_past DURATION");
        return EX_USAGE;
    }
    places_complete(&places);
    if (invent(&places, span_ms, &err) < 0) {
        log_line("%s", err.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
