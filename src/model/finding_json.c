#include "model/finding_json.h"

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
    json_put(object, "evidence", evidence);
    json_put(object, "action", json_text(action_names[finding->action]));
    json_put(object, "next", json_text(finding->next));
    json_put(object, "clears", json_text(finding->clears));
    return object;
}
