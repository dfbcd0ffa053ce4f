#include "model/baseline.h"

#include <math.h>

static json_t *habit_to_json(const struct habit *habit)
{
    return json_pack("{sf sf sf sf sf sf}", "minutes", habit->minutes, "watts", habit->watts,
                     "celsius", habit->celsius, "hertz", habit->hertz, "lead_minutes",
                     habit->lead_minutes, "lead_celsius", habit->lead_celsius);
}

static json_t *level_to_json(const struct load_level *level)
{
    if (!level->since_wall_ms)
        return json_null();
    return json_pack("{so so so}", "since", json_time(level->since_wall_ms), "first",
                     habit_to_json(&level->first), "lately", habit_to_json(&level->lately));
}

static json_t *era_to_json(const struct era *era)
{
    return json_pack("{so so so sI sI si}", "driver", json_text(era->driver), "vbios",
                     json_text(era->vbios), "since", json_time(era->since_wall_ms), "watched_ms",
                     (json_int_t)era->watched_ms, "xids", (json_int_t)era->xids, "last_xid",
                     era->last_xid);
}

json_t *baseline_to_json(const struct baseline *baseline)
{
    json_t *levels = json_array();

    FOR_EACH(level, baseline->levels)
        json_push(levels, level_to_json(level));
    return json_pack("{so so si so so sI}", "pci", json_text(pci_text(baseline->slot).text),
                     "levels", levels, "last_level", baseline->last_level, "era",
                     era_to_json(&baseline->era), "era_before", era_to_json(&baseline->era_before),
                     "xids_counted_until_ms", (json_int_t)baseline->xids_counted_until_wall_ms);
}

static float figure_from_json(const json_t *object, const char *key, double least, double most)
{
    return (float)fmin(fmax(json_get_number(object, key), least), most);
}

static struct habit habit_from_json(const json_t *object)
{
    struct habit habit = {
        .minutes = figure_from_json(object, "minutes", 0, 1e7),
        .watts = figure_from_json(object, "watts", 0, 1e4),
        .celsius = figure_from_json(object, "celsius", 0, 150),
        .hertz = figure_from_json(object, "hertz", 0, 1e10),
        .lead_minutes = figure_from_json(object, "lead_minutes", 0, 1e7),
        .lead_celsius = figure_from_json(object, "lead_celsius", -150, 150),
    };
    return habit.watts > 0 && habit.celsius > 0 ? habit : (struct habit){0};
}

static struct load_level level_from_json(const json_t *object)
{
    struct load_level level = {json_get_time(object, "since"),
                               habit_from_json(json_object_get(object, "first")),
                               habit_from_json(json_object_get(object, "lately"))};

    return level.since_wall_ms > 0 && level.first.minutes > 0 ? level : (struct load_level){0};
}

static int64_t count_from_json(const json_t *object, const char *key, int64_t most)
{
    int64_t count = json_get_integer(object, key);

    return count >= 0 && count <= most ? count : 0;
}

static struct era era_from_json(const json_t *object)
{
    struct era era = {
        .since_wall_ms = json_get_time(object, "since"),
        .watched_ms = count_from_json(object, "watched_ms", INT64_MAX / 2),
        .xids = count_from_json(object, "xids", INT32_MAX),
        .last_xid = (int)count_from_json(object, "last_xid", INT32_MAX),
    };

    TEXT_COPY(era.driver, json_get_text(object, "driver"));
    TEXT_COPY(era.vbios, json_get_text(object, "vbios"));
    return era;
}

void baseline_from_json(struct baseline *baseline, const json_t *json)
{
    *baseline = (struct baseline){
        .last_level = (int)count_from_json(json, "last_level", LOAD_LEVELS - 1),
        .era = era_from_json(json_object_get(json, "era")),
        .era_before = era_from_json(json_object_get(json, "era_before")),
        .xids_counted_until_wall_ms = json_get_integer(json, "xids_counted_until_ms"),
    };
    if (!pci_parse(json_get_text(json, "pci"), &baseline->slot))
        return;
    for (size_t i = 0; i < LOAD_LEVELS; i++)
        baseline->levels[i] = level_from_json(json_array_get(json_object_get(json, "levels"), i));
}
