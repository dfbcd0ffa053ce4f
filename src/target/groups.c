#include "target/groups.h"

#include "model/selection.h"
#include "target/targets.h"

#include <strings.h>

/* DCGM's numbering, in which 0 is all GPUs and 1 all NVSwitches. */
#define LAST_BUILT_IN 1

static json_t *made_list(const struct groups *groups)
{
    if (!json_is_array(json_object_get(groups->made, "groups")))
        json_put(groups->made, "groups", json_array());
    return json_object_get(groups->made, "groups");
}

static bool remove_uuid(json_t *uuids, const char *uuid)
{
    for (size_t i = 0; *uuid && i < json_array_size(uuids); i++)
        if (strcasecmp(json_string_value(json_array_get(uuids, i)) ?: "", uuid) == 0)
            return json_array_remove(uuids, i) == 0;
    return false;
}

static json_t *describe_file_group(const struct groups *groups, const struct file_group *group)
{
    const bool all = group == groups->file->groups;
    json_t *gpus = json_array();

    FOR_EACH_OF(gpu, groups->node->gpus, groups->node->gpu_count)
        if (file_group_has(group, groups->node, gpu))
            json_push(gpus, json_integer(gpu->index));
    return json_pack("{so so ss so s[]}", "name", json_text(group->name), "number",
                     all ? json_integer(0) : json_null(), "source", all ? "built-in" : "file",
                     "gpus", gpus, "absent");
}

static json_t *describe_made_group(const struct groups *groups, const json_t *group)
{
    json_t *gpus = json_array(), *absent = json_deep_copy(json_object_get(group, "uuids"));

    FOR_EACH_OF(gpu, groups->node->gpus, groups->node->gpu_count)
        if (remove_uuid(absent, gpu->id.uuid))
            json_push(gpus, json_integer(gpu->index));
    return json_pack("{ss sI ss so so?}", "name", json_get_text(group, "name"), "number",
                     (json_int_t)json_get_integer(group, "number"), "source", "created", "gpus",
                     gpus, "absent", absent);
}

json_t *groups_list(const struct groups *groups)
{
    json_t *list = json_array(), *group;
    size_t i;

    FOR_EACH_OF(section, groups->file->groups, groups->file->count)
        json_push(list, describe_file_group(groups, section));
    json_array_foreach(made_list(groups), i, group)
        json_push(list, describe_made_group(groups, group));
    return list;
}

static int position_of_group(const json_t *list, const char *name)
{
    const json_t *group;
    int64_t number;
    size_t i;

    json_array_foreach(list, i, group) {
        const json_t *own = json_object_get(group, "number");
        if (strcasecmp(json_get_text(group, "name"), name) == 0 ||
            (text_to_integer(name, 10, &number) == 0 && json_is_integer(own) &&
             json_integer_value(own) == number))
            return (int)i;
    }
    return -ENOENT;
}

int groups_find(const struct groups *groups, const char *name, json_t **ret_group,
                struct error *err)
{
    AUTO_JSON json_t *list = groups_list(groups);

    int position = position_of_group(list, name);
    if (position < 0)
        return error_set(err, -ENOENT,
                         "there is no group \"%.100s\"; `gpukeel group list` shows them", name);
    *ret_group = json_incref(json_array_get(list, (size_t)position));
    return 0;
}

static int find_made(const struct groups *groups, const char *name, struct error *err)
{
    AUTO_JSON json_t *other = NULL;

    int position = position_of_group(made_list(groups), name);
    if (position >= 0)
        return position;
    int r = groups_find(groups, name, &other, err);
    if (r < 0)
        return r;
    return error_set(err, -EROFS, "the group \"%s\" is %s", json_get_text(other, "name"),
                     text_equal(json_get_text(other, "source"), "file")
                         ? "in the config file; change it there"
                         : "built in, and always holds every GPU");
}

int groups_create(struct groups *groups, const char *name, struct error *err)
{
    AUTO_JSON json_t *list = groups_list(groups);
    const json_int_t number = MAX(json_get_integer(groups->made, "last"), LAST_BUILT_IN) + 1;

    if (group_name_fault(name))
        return error_set(err, -EINVAL, "%s", group_name_fault(name));
    if (position_of_group(list, name) >= 0)
        return error_set(err, -EEXIST, "there is a group \"%s\" already", name);
    if (json_array_size(made_list(groups)) >= GROUPS_MAX)
        return error_set(err, -E2BIG, "there are %d groups already; delete one first", GROUPS_MAX);
    json_put(groups->made, "last", json_integer(number));
    json_push(made_list(groups), json_pack("{ss sI s[]}", "name", name, "number", number, "uuids"));
    return 0;
}

int groups_delete(struct groups *groups, const char *name, struct error *err)
{
    int position = find_made(groups, name, err);
    return position < 0 ? position : json_array_remove(made_list(groups), (size_t)position);
}

int groups_edit(struct groups *groups, const char *name, const char *selection, bool add,
                struct error *err)
{
    const struct node *node = groups->node;
    struct gpu_set chosen;

    int position = find_made(groups, name, err);
    if (position < 0)
        return position;
    json_t *uuids = json_object_get(json_array_get(made_list(groups), (size_t)position), "uuids");
    if (!add && remove_uuid(uuids, selection))
        return 0;

    int r = selection_resolve(selection, node, &chosen, err);
    if (r < 0)
        return r;
    FOR_EACH_OF(gpu, node->gpus, node->gpu_count) {
        if (!gpu_set_has(&chosen, node_position(node, gpu)))
            continue;
        if (add && !gpu->id.uuid[0])
            return error_set(err, -ENODEV, "%s has not answered, so its UUID is unknown",
                             gpu_name(gpu).text);
        (void)remove_uuid(uuids, gpu->id.uuid);
        if (add)
            json_push(uuids, json_text(gpu->id.uuid));
    }
    return 0;
}
