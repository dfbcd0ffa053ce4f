/* fleet_audit.h - what the parts of the fleet's judgement share. */
#pragma once

#include "judge/fleet/fleet.h"

struct fleet_audit {
    const struct fleet *fleet; /* oldest report first */
    const struct policy *policy;
    json_t *result;
    json_t *odd; /* has a key for each node that is not ok, or not like the others */
};

#define FOR_EACH_PRESENT(report, audit)                                        \
    FOR_EACH_OF(report, (audit)->fleet->reports, (audit)->fleet->report_count) \
        if (!report->earlier)

/* The object under `key`, which is added if need be. */
json_t *group_at(json_t *groups, const char *key);

/* Add a node to the group's "nodes", unless it was the last to be added. */
void group_add_node(json_t *group, const char *node);
void group_add_count(json_t *group, const char *key, int64_t count);

/* Give a group its "hosts", the short form of its nodes, and return it. */
json_t *group_finish(json_t *group);

/* Takes over an array of groups. The first has most nodes, among those of the gravest severity. */
json_t *groups_sorted(json_t *groups);

/* Each adds its members to the result. */
void fleet_judge_faults(struct fleet_audit *audit);
void fleet_judge_majority(struct fleet_audit *audit);
void fleet_judge_jobs(struct fleet_audit *audit);
void fleet_judge_cards(struct fleet_audit *audit);
