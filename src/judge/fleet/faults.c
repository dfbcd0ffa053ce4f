/* The nodes' faults: by cause, by the minute in which they began, and by driver. */
#include "base/memory.h"
#include "judge/fleet/fleet_audit.h"

#include <math.h>

/* In a large fleet two unlike faults share a minute by chance. */
#define UNLIKE_TOGETHER 3

struct onset {
    const struct fleet_report *report;
    const struct fleet_fault *fault;
};

static void add_to_cause(json_t *causes, const struct fleet_report *report,
                         const struct fleet_fault *fault)
{
    const char *severity = severity_names[fault->severity];
    json_t *cause = group_at(causes, phrase_format("%s %s", severity, fault->name).text);

    if (json_object_size(cause) == 0) {
        json_put(cause, "fault", json_text(fault->name));
        json_put(cause, "severity", json_string(severity));
        json_put(cause, "example",
                 json_pack("{ss so}", "node", report->node, "summary", json_text(fault->summary)));
    }
    if (text_find(json_get_text(cause, "action"), action_names, ACTION_COUNT) < (int)fault->action)
        json_put(cause, "action", json_string(action_names[fault->action]));
    const int64_t since_ms = json_get_time(cause, "since");
    if (!since_ms || (fault->since_wall_ms && fault->since_wall_ms < since_ms))
        json_put(cause, "since", json_time(fault->since_wall_ms));
    group_add_node(cause, report->node);
}

static json_t *values_of(json_t *object)
{
    json_t *values = json_array(), *value;
    const char *key;

    json_object_foreach(object, key, value)
        json_push(values, json_incref(value));
    return values;
}

static int by_onset(const void *left, const void *right)
{
    const struct onset *a = left, *b = right;
    const int64_t later_ms = a->fault->since_wall_ms - b->fault->since_wall_ms;

    return (later_ms > 0) - (later_ms < 0) ?: strcmp(a->report->node, b->report->node);
}

/* NULL if these do not look like one event. */
static json_t *coincidence(const struct onset *first, size_t count)
{
    AUTO_JSON json_t *nodes = json_object(), *faults = json_object();

    FOR_EACH_OF(onset, first, count) {
        json_put(nodes, onset->report->node, json_string(onset->report->node));
        json_put(faults, onset->fault->name, json_string(onset->fault->name));
    }
    if (json_object_size(nodes) < (json_object_size(faults) == 1 ? 2 : UNLIKE_TOGETHER))
        return NULL;
    return json_pack("{so so so}", "since", json_time(first->fault->since_wall_ms), "faults",
                     values_of(faults), "nodes", values_of(nodes));
}

/* Any sixty seconds, since an event does not wait for the minute to turn. */
static json_t *find_coincidences(struct onset *onsets, size_t count)
{
    json_t *found = json_array();

    if (onsets)
        qsort(onsets, count, sizeof(*onsets), by_onset);
    for (size_t first = 0, end = 0; first < count;) {
        while (end < count &&
               onsets[end].fault->since_wall_ms - onsets[first].fault->since_wall_ms <= MINUTE_MS)
            end++;
        json_t *group = coincidence(&onsets[first], end - first);
        if (group)
            json_push(found, group);
        first = group ? end : first + 1;
    }
    return found;
}

static void add_to_driver(json_t *drivers, const struct fleet_report *report)
{
    json_t *driver = group_at(drivers, report->driver);
    const bool timed = report->boot_wall_ms && report->wall_ms > report->boot_wall_ms;
    const int64_t up_s = timed ? (report->wall_ms - report->boot_wall_ms) / SECOND_MS : 0;

    json_put(driver, "driver", json_string(report->driver));
    group_add_node(driver, report->node);
    group_add_count(driver, "gpus", (int64_t)report->gpu_count);
    group_add_count(driver, "xids", (int64_t)report->xids);
    group_add_count(driver, "timed_xids", timed ? (int64_t)report->xids : 0);
    group_add_count(driver, "gpu_seconds", up_s * (int64_t)report->gpu_count);
}

static json_t *xid_rates(const struct fleet_audit *audit)
{
    AUTO_JSON json_t *drivers = json_object();
    const char *version;
    json_t *driver;

    FOR_EACH_PRESENT(report, audit)
        if (*report->driver && !report->log_unread)
            add_to_driver(drivers, report);
    json_object_foreach(drivers, version, driver) {
        const double days = (double)json_get_integer(driver, "gpu_seconds") * SECOND_MS / DAY_MS;
        const double xids = (double)json_get_integer(driver, "timed_xids");

        json_put(driver, "gpu_days", json_figure(round(days * 10) / 10));
        json_put(driver, "per_1000_gpu_days",
                 days > 0 ? json_figure(round(xids / days * 1e5) / 100) : json_null());
        (void)json_object_del(driver, "gpu_seconds");
        (void)json_object_del(driver, "timed_xids");
    }
    return values_of(drivers);
}

void fleet_judge_faults(struct fleet_audit *audit)
{
    AUTO_JSON json_t *causes = json_object();
    AUTO_FREE struct onset *onsets = NULL;
    size_t count = 0;

    FOR_EACH_PRESENT(report, audit)
        FOR_EACH_OF(fault, report->faults, report->fault_count) {
            add_to_cause(causes, report, fault);
            if (fault->since_wall_ms)
                *APPEND(onsets, count) = (struct onset){report, fault};
        }
    json_put(audit->result, "faults", groups_sorted(values_of(causes)));
    json_put(audit->result, "together", groups_sorted(find_coincidences(onsets, count)));
    json_put(audit->result, "xid_rates", groups_sorted(xid_rates(audit)));
}
