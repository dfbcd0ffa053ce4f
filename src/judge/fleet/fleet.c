/* Who has reported, and the verdict on them all. */
#include "base/hostlist.h"
#include "base/memory.h"
#include "judge/fleet/fleet_audit.h"

static int by_time(const void *left, const void *right)
{
    const struct fleet_report *a = left, *b = right;

    return (a->wall_ms > b->wall_ms) - (a->wall_ms < b->wall_ms)
               ?: (a->order > b->order) - (a->order < b->order);
}

/* One node's clock that runs ahead must not make all the others look old. */
static int64_t oldest_fresh_ms(const struct fleet *fleet, const struct fleet_terms *terms)
{
    if (!fleet->reports || terms->max_age_ms == 0)
        return 0;
    return MIN(fleet->reports[fleet->report_count - 1].wall_ms, terms->now_wall_ms) -
           terms->max_age_ms;
}

static json_t *set_aside_earlier(struct fleet *fleet, const struct fleet_terms *terms)
{
    const int64_t fresh_ms = oldest_fresh_ms(fleet, terms);
    AUTO_JSON json_t *seen = json_object();
    json_t *stale = json_object();

    for (size_t i = fleet->report_count; fleet->reports && i-- > 0;) {
        struct fleet_report *report = &fleet->reports[i];

        if (report->earlier || (report->earlier = json_object_get(seen, report->node)))
            continue;
        json_put(seen, report->node, json_true());
        report->earlier = !report->of_files && report->wall_ms && report->wall_ms < fresh_ms;
        if (report->earlier)
            group_add_node(stale, report->node);
    }
    return group_finish(stale);
}

static char *domain_of(const char *name)
{
    return text_lower(xstrdup(strchrnul(name, '.')));
}

/* Lists and nodes disagree about domains. But two names that both have one must be equal. */
static void roll_add(json_t *roll, const char *name)
{
    AUTO_FREE char *domain = domain_of(name);

    json_put(group_at(roll, host_short_name(name).text), domain, json_true());
}

static bool roll_has(const json_t *roll, const char *name)
{
    const json_t *domains = json_object_get(roll, host_short_name(name).text);
    AUTO_FREE char *domain = domain_of(name);

    return domains &&
           (!*domain || json_object_get(domains, "") || json_object_get(domains, domain));
}

static void call_roll(struct fleet_audit *audit)
{
    AUTO_JSON json_t *present = json_object(), *listed = json_object();
    json_t *missing = json_object(), *unexpected = json_object(), *entry;
    const json_t *expected = audit->fleet->expected;
    int64_t count = 0;
    size_t i;

    FOR_EACH_PRESENT(report, audit)
        roll_add(present, report->node);
    json_array_foreach(expected, i, entry) {
        const char *name = json_string_value(entry);

        if (roll_has(listed, name))
            continue;
        roll_add(listed, name);
        count++;
        if (!roll_has(present, name))
            group_add_node(missing, name);
    }
    FOR_EACH_PRESENT(report, audit)
        if (expected && !roll_has(listed, report->node))
            group_add_node(unexpected, report->node);
    json_put(audit->result, "expected", expected ? json_integer(count) : json_null());
    json_put(audit->result, "missing", group_finish(missing));
    json_put(audit->result, "unexpected", group_finish(unexpected));
}

static void count_verdicts(struct fleet_audit *audit)
{
    json_t *verdicts = json_object(), *result = audit->result;

    FOR_EACH_PRESENT(report, audit) {
        group_add_node(group_at(verdicts, verdict_names[report->verdict]), report->node);
        group_add_count(result, "reported", 1);
        group_add_count(result, "gpus", (int64_t)report->gpu_count);
        if (report->verdict != VERDICT_OK)
            json_put(audit->odd, report->node, json_true());
    }
    FOR_EACH(name, verdict_names)
        (void)group_finish(group_at(verdicts, *name));
    json_put(result, "verdicts", verdicts);
}

static bool has_nodes(const json_t *groups, const char *key)
{
    return json_array_size(json_object_get(json_object_get(groups, key), "nodes")) > 0;
}

static bool has_any(const json_t *result, const char *key)
{
    return json_array_size(json_object_get(result, key)) > 0;
}

static enum verdict verdict_of(const json_t *result)
{
    const json_t *verdicts = json_object_get(result, "verdicts");

    if (has_nodes(verdicts, "fail"))
        return VERDICT_FAIL;
    if (has_nodes(verdicts, "unknown") || has_nodes(result, "missing") ||
        has_nodes(result, "stale") || has_any(result, "unreadable") ||
        json_get_integer(result, "reported") == 0)
        return VERDICT_UNKNOWN;
    return has_nodes(verdicts, "warn") || has_any(result, "stragglers") ||
                   has_any(result, "returned")
               ? VERDICT_WARN
               : VERDICT_OK;
}

json_t *fleet_judge(struct fleet *fleet, const struct fleet_terms *terms)
{
    AUTO_JSON json_t *odd = json_object();
    json_t *result = json_pack("{si sn si si}", "schema", 1, "verdict", "reported", 0, "gpus", 0);
    struct fleet_audit audit = {fleet, terms->policy, result, odd};

    if (fleet->reports)
        qsort(fleet->reports, fleet->report_count, sizeof(*fleet->reports), by_time);
    json_put(result, "stale", set_aside_earlier(fleet, terms));
    json_put(result, "unreadable", json_incref(fleet->unreadable) ?: json_array());
    call_roll(&audit);
    count_verdicts(&audit);
    fleet_judge_faults(&audit);
    fleet_judge_majority(&audit);
    fleet_judge_jobs(&audit);
    fleet_judge_cards(&audit);
    json_put(result, "alike",
             json_integer(json_get_integer(result, "reported") - (int64_t)json_object_size(odd)));
    json_put(result, "verdict", json_string(verdict_names[verdict_of(result)]));
    return result;
}
