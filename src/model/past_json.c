/* The lasting part of a GPU's past as JSON. Counts go by their signals' names, so the enums in
 * past.h may change without spoiling what was stored. */
#include "model/past.h"

static json_t *readings_to_json(const struct reading *readings, const enum signal *which,
                                size_t count)
{
    json_t *object = json_object();

    for (size_t i = 0; i < count; i++)
        if (reading_valid(readings[i]))
            json_put(object, signals[which[i]].name, json_figure(readings[i].value));
    return object;
}

static json_t *best_to_json(const struct loaded_links *best)
{
    json_t *object = json_object();

    json_put(object, "pci", json_text(pci_text(best->slot).text));
    json_put(object, signals[SIGNAL_PCIE_WIDTH].name, json_figure(best->width));
    json_put(object, signals[SIGNAL_PCIE_GENERATION].name, json_figure(best->generation));
    json_put(object, signals[SIGNAL_NVLINKS_UP].name, json_figure(best->nvlinks));
    return object;
}

static json_t *day_to_json(const struct past_day *day)
{
    json_t *object = json_object();

    json_put(object, "time", json_time(day->number * DAY_MS));
    for (enum daily count = 0; count < DAILY_COUNT; count++)
        if (day->new[count] > 0)
            json_put(object, signals[daily_signals[count]].name, json_figure(day->new[count]));
    return object;
}

static json_t *order_to_json(const struct gpu_past *past)
{
    json_t *object = json_object();

    json_put(object, "reset", moment_to_json(past->reset));
    json_put(object, "reset_seen", moment_to_json(past->reset_seen));
    json_put(object, "restart_seen", moment_to_json(past->restart_seen));
    json_put(object, "asked", moment_to_json(past->asked));
    json_put(object, "arrived_after", moment_to_json(past->arrival.earliest));
    json_put(object, "arrived_by", moment_to_json(past->arrival.latest));
    for (size_t i = 0; i < WITNESS_COUNT; i++)
        json_put(object, signals[witness_signals[i]].name, moment_to_json(past->witnessed[i]));
    return object;
}

static void order_from_json(struct gpu_past *past, const json_t *object)
{
    past->reset = moment_from_json(json_object_get(object, "reset"));
    past->reset_seen = moment_from_json(json_object_get(object, "reset_seen"));
    past->restart_seen = moment_from_json(json_object_get(object, "restart_seen"));
    past->asked = moment_from_json(json_object_get(object, "asked"));
    past->arrival = (struct arrival){moment_from_json(json_object_get(object, "arrived_after")),
                                     moment_from_json(json_object_get(object, "arrived_by"))};
    for (size_t i = 0; i < WITNESS_COUNT; i++)
        past->witnessed[i] =
            moment_from_json(json_object_get(object, signals[witness_signals[i]].name));
}

json_t *gpu_past_to_json(const struct gpu_past *past)
{
    json_t *json = json_object(), *days = json_array(), *resets = json_array();

    FOR_EACH(day, past->days)
        if (day->number)
            json_push(days, day_to_json(day));
    FOR_EACH(reset, past->resets)
        if (reset->wall_ms)
            json_push(resets, json_pack("{sosb}", "time", json_time(reset->wall_ms), "needed",
                                        reset->needed));

    json_put(json, "best", best_to_json(&past->best));
    json_put(json, "baseline", baseline_to_json(&past->baseline));
    json_put(json, "days", days);
    json_put(json, "counts", readings_to_json(past->daily_last, daily_signals, DAILY_COUNT));
    json_put(json, "witnesses", readings_to_json(past->witnesses, witness_signals, WITNESS_COUNT));
    json_put(json, "asked_for_reset", json_boolean(past->asked_for_reset));
    json_put(json, "had_fault", json_boolean(past->had_fault));
    json_put(json, "last_reset_ms", json_integer(past->reset_wall_ms));
    json_put(json, "last_restart_ms", json_integer(past->restarted_wall_ms));
    json_put(json, "unpersistent", json_boolean(past->unpersistent));
    json_put(json, "resets", resets);
    json_put(json, "order", order_to_json(past));
    return json;
}

/* Absent, and so with the value 0, unless it is a number that the signal can have. */
static struct reading reading_from_json(const json_t *object, enum signal signal)
{
    const json_t *figure = json_object_get(object, signals[signal].name);

    if (!json_is_number(figure))
        return (struct reading){0};
    return reading_of(&signals[signal], json_number_value(figure), 0);
}

static void best_from_json(struct loaded_links *best, const json_t *object)
{
    if (!pci_parse(json_get_text(object, "pci"), &best->slot))
        return;
    best->width = reading_from_json(object, SIGNAL_PCIE_WIDTH).value;
    best->generation = reading_from_json(object, SIGNAL_PCIE_GENERATION).value;
    best->nvlinks = reading_from_json(object, SIGNAL_NVLINKS_UP).value;
}

static void day_from_json(struct gpu_past *past, const json_t *object)
{
    int64_t number = json_get_time(object, "time") / DAY_MS;

    if (number <= 0)
        return;
    struct past_day *day = &past->days[number % PAST_DAYS];
    day->number = number;
    for (enum daily count = 0; count < DAILY_COUNT; count++)
        day->new[count] = reading_from_json(object, daily_signals[count]).value;
}

void gpu_past_from_json(struct gpu_past *past, const json_t *json)
{
    *past = (struct gpu_past){
        .reset_wall_ms = MAX(0, json_get_integer(json, "last_reset_ms")),
        .restarted_wall_ms = MAX(0, json_get_integer(json, "last_restart_ms")),
        .unpersistent = json_get_flag(json, "unpersistent"),
        .asked_for_reset = json_get_flag(json, "asked_for_reset"),
        .had_fault = json_get_flag(json, "had_fault"),
    };
    order_from_json(past, json_object_get(json, "order"));
    best_from_json(&past->best, json_object_get(json, "best"));
    baseline_from_json(&past->baseline, json_object_get(json, "baseline"));
    for (size_t i = 0; i < DAILY_COUNT; i++)
        past->daily_last[i] = reading_from_json(json_object_get(json, "counts"), daily_signals[i]);
    for (size_t i = 0; i < WITNESS_COUNT; i++)
        past->witnesses[i] =
            reading_from_json(json_object_get(json, "witnesses"), witness_signals[i]);
    for (size_t i = 0; i < PAST_DAYS; i++)
        day_from_json(past, json_array_get(json_object_get(json, "days"), i));
    for (size_t i = 0; i < PAST_RESETS; i++) {
        const json_t *reset = json_array_get(json_object_get(json, "resets"), i);

        past->resets[i] =
            (struct past_reset){json_get_time(reset, "time"), json_get_flag(reset, "needed")};
    }
}
