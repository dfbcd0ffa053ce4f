#include "watch/settings/subject.h"

#include "model/selection.h"
#include "watch/request.h"

#include <strings.h>

static int choose_group(const struct reconciler *reconciler, const char *name,
                        struct gpu_set *ret_set, struct error *err)
{
    AUTO_JSON json_t *group = NULL;
    const json_t *index;
    size_t i;

    int r = groups_find(&reconciler->groups, name, &group, err);
    if (r < 0)
        return r;
    *ret_set = (struct gpu_set){0};
    json_array_foreach(json_object_get(group, "gpus"), i, index)
        gpu_set_add(ret_set, (size_t)json_integer_value(index));
    if (gpu_set_count(ret_set) == 0)
        return error_set(err, -ENODEV, "the group \"%s\" has none of this node's GPUs", name);
    return 0;
}

int subjects_select(const struct reconciler *reconciler, const json_t *body,
                    struct gpu_set *ret_set, struct error *err)
{
    AUTO_BUFFER struct buffer gpus = {0}, group = {0};
    const bool by_gpus = request_scalar(json_object_get(body, "gpus"), &gpus);

    if (!request_scalar(json_object_get(body, "group"), &group))
        return selection_resolve(by_gpus ? buffer_text(&gpus) : "all", &reconciler->watch->node,
                                 ret_set, err);
    if (by_gpus)
        return error_set(err, -EINVAL, "choose GPUs or a group, not both");
    return choose_group(reconciler, buffer_text(&group), ret_set, err);
}

bool subjects_are_whole_node(const json_t *body)
{
    AUTO_BUFFER struct buffer gpus = {0}, group = {0};

    if (request_scalar(json_object_get(body, "group"), &group))
        return strcasecmp(buffer_text(&group), "all") == 0 || text_equal(buffer_text(&group), "0");
    return !request_scalar(json_object_get(body, "gpus"), &gpus) ||
           strcasecmp(buffer_text(&gpus), "all") == 0;
}

struct gpu *subject_gpu(const struct subject *subject, const struct node *node)
{
    return subject->uuid[0] ? node_gpu_by_uuid(node, subject->uuid)
                            : node_gpu_at(node, subject->pci);
}
