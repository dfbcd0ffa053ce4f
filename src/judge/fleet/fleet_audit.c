#include "judge/fleet/fleet_audit.h"

#include "base/hostlist.h"
#include "base/memory.h"

json_t *group_at(json_t *groups, const char *key)
{
    json_t *group = json_object_get(groups, key);

    if (!group)
        (void)json_object_set_new_nocheck(groups, key, group = json_object());
    return group;
}

static json_t *nodes_of(json_t *group)
{
    if (!json_object_get(group, "nodes"))
        json_put(group, "nodes", json_array());
    return json_object_get(group, "nodes");
}

void group_add_node(json_t *group, const char *node)
{
    json_t *nodes = nodes_of(group);
    const char *last = json_string_value(json_array_get(nodes, json_array_size(nodes) - 1));

    if (!last || !text_equal(last, node))
        json_push(nodes, json_string(node));
}

void group_add_count(json_t *group, const char *key, int64_t count)
{
    json_put(group, key, json_integer(json_get_integer(group, key) + count));
}

json_t *group_finish(json_t *group)
{
    AUTO_BUFFER struct buffer hosts = {0};

    hostlist_fold(nodes_of(group), &hosts);
    json_put(group, "hosts", json_text(hosts.data));
    return group;
}

struct ranked {
    json_t *group;
    int severity, nodes, place;
};

static int by_rank(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;

    return b->severity - a->severity ?: b->nodes - a->nodes ?: a->place - b->place;
}

json_t *groups_sorted(json_t *groups)
{
    AUTO_FREE struct ranked *all = xcalloc(json_array_size(groups) + 1, sizeof(*all));
    json_t *sorted = json_array(), *group;
    size_t i;

    json_array_foreach(groups, i, group)
        all[i] = (struct ranked){
            group, text_find(json_get_text(group, "severity"), severity_names, SEVERITY_COUNT),
            (int)json_array_size(nodes_of(group)), (int)i};
    qsort(all, json_array_size(groups), sizeof(*all), by_rank);
    FOR_EACH_OF(ranked, all, json_array_size(groups))
        json_push(sorted, json_incref(group_finish(ranked->group)));
    json_decref(groups);
    return sorted;
}
