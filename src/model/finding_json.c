#include "model/finding_json.h"

#include "base/memory.h"
#include <math.h>

json_t *finding_to_json(const struct finding *finding)
{
    json_t *object = json_object(), *evidence = json_array();

    FOR_EACH_OF(line, finding->evidence, finding->evidence_count)
        json_push(evidence, json_text(*line));

    json_put(object, "rule", json_text(finding->rule));
    json_put(object, "code", finding->code ? json_integer(finding->code) : json_null());
    json_put(object, "severity", json_text(severity_names[finding->severity]));
    json_put(object, "blame", json_text(blame_names[finding->blame]));
    json_put(object, "summary", json_text(finding->summary));
    json_put(object, "since", json_time(finding->first_wall_ms));
    json_put(object, "last", json_time(finding->last_wall_ms));
    json_put(object, "followed", json_text(finding->followed));
    json_put(object, "affected", json_text(finding->affected));
    json_put(object, "before", json_text(finding->before));
    json_put(object, "history", json_text(finding->history));
    json_put(object, "silenced", json_text(finding->silenced));
    json_put(object, "silence_holds", finding->silence_holds ? json_true() : json_null());
    json_put(object, "waiting", finding->waiting ? json_true() : json_null());
    json_put(object, "incident", finding->incident ? json_integer(finding->incident) : json_null());
    json_put(object, "evidence", evidence);
    json_put(object, "action", json_text(action_names[finding->action]));
    json_put(object, "next", json_text(finding->next));
    json_put(object, "clears", json_text(finding->clears));
    return object;
}

json_t *finding_could_read_to_json(const struct finding *finding)
{
    json_t *object = json_object();

    for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++)
        if (finding->could_read[signal])
            json_put(object, signals[signal].name,
                     json_boolean(finding->could_read[signal] == ANSWER_YES));
    return object;
}

void finding_could_read_from_json(struct finding *finding, const json_t *object)
{
    for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++) {
        const json_t *could = json_object_get(object, signals[signal].name);

        if (json_is_boolean(could))
            finding->could_read[signal] = json_is_true(could) ? ANSWER_YES : ANSWER_NO;
    }
}

static char *copy_text(const json_t *object, const char *key)
{
    const char *text = json_get_text(object, key);
    return *text ? xstrdup(text) : NULL;
}

/* An unknown name reads as the first, which is the mildest. */
static unsigned named(const json_t *object, const char *key, const char *const names[],
                      size_t count)
{
    return (unsigned)MAX(text_find(json_get_text(object, key), names, count), 0);
}

struct finding finding_from_json(const json_t *object)
{
    struct finding finding = {
        .code = (int)json_get_integer(object, "code"),
        .severity = named(object, "severity", severity_names, SEVERITY_COUNT),
        .blame = named(object, "blame", blame_names, BLAME_COUNT),
        .action = named(object, "action", action_names, ACTION_COUNT),
        .first_wall_ms = json_get_time(object, "since"),
        .last_wall_ms = json_get_time(object, "last"),
        .waiting = json_get_flag(object, "waiting"),
        .silence_holds = json_get_flag(object, "silence_holds"),
        .summary = xstrdup(json_get_text(object, "summary")),
        .next = xstrdup(json_get_text(object, "next")),
        .clears = xstrdup(json_get_text(object, "clears")),
        .followed = copy_text(object, "followed"),
        .affected = copy_text(object, "affected"),
        .before = copy_text(object, "before"),
        .history = copy_text(object, "history"),
        .silenced = copy_text(object, "silenced"),
    };
    const json_t *line;
    size_t i;

    TEXT_COPY(finding.rule, json_get_text(object, "rule"));
    json_array_foreach(json_object_get(object, "evidence"), i, line)
        if (json_is_string(line))
            finding_cite(&finding, "%s", json_string_value(line));
    return finding;
}

json_t *identity_to_json(const struct gpu_identity *id)
{
    return json_pack("{so so so so so}", "pci", json_text(pci_text(id->pci).text), "uuid",
                     json_text(id->uuid), "serial", json_text(id->serial), "model",
                     json_text(id->model), "vbios", json_text(id->vbios));
}

struct gpu_identity identity_from_json(const json_t *object)
{
    struct gpu_identity id = {0};

    (void)pci_parse(json_get_text(object, "pci"), &id.pci);
    TEXT_COPY(id.uuid, json_get_text(object, "uuid"));
    TEXT_COPY(id.serial, json_get_text(object, "serial"));
    TEXT_COPY(id.model, json_get_text(object, "model"));
    TEXT_COPY(id.vbios, json_get_text(object, "vbios"));
    return id;
}

json_t *released_gpu_to_json(const struct gpu *gpu)
{
    const struct reading mode = gpu->readings[SIGNAL_PERSISTENCE];
    const int minor = gpu->id.minor_plus_one - 1;
    json_t *object = identity_to_json(&gpu->id);

    json_put(object, "index", json_integer(gpu->index));
    json_put(object, "minor", minor < 0 ? json_null() : json_integer(minor));
    json_put(object, "persistent",
             reading_valid(mode) ? json_boolean(reading_set(mode)) : json_null());
    return object;
}

json_t *readings_to_json(const struct reading readings[], const struct signal_info table[],
                         size_t count)
{
    json_t *values = json_object();

    for (size_t i = 0; i < count; i++)
        if (reading_valid(readings[i]))
            json_put(values, table[i].name, json_figure(readings[i].value));
    return values;
}

void readings_from_json(const json_t *object, const struct signal_info *table, size_t count,
                        struct reading *readings, int64_t taken_ms)
{
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_object_get(object, table[i].name);
        if (json_is_number(value))
            readings[i] = reading_of(&table[i], json_number_value(value), taken_ms);
    }
}

void absences_from_json(const json_t *object, struct reading *readings)
{
    for (int signal = 0; signal < SIGNAL_COUNT; signal++)
        for (enum reading_state why = READING_UNSUPPORTED; why < READING_STATE_COUNT; why++)
            if (json_says(object, signals[signal].name, reading_absence(why)))
                readings[signal].state = why;
}

const json_t *reported_reading(const json_t *gpu, enum signal signal)
{
    return json_object_get(json_object_get(gpu, "readings"), signals[signal].name);
}

double reported_value(const json_t *gpu, enum signal signal)
{
    const json_t *value = reported_reading(gpu, signal);

    return json_is_number(value) ? json_number_value(value) : NAN;
}

enum verdict reported_verdict(const json_t *report)
{
    const int verdict = text_find(json_get_text(report, "verdict"), verdict_names, VERDICT_COUNT);

    return verdict < 0 ? VERDICT_UNKNOWN : (enum verdict)verdict;
}
