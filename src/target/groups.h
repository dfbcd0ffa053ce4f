/* groups.h - names for sets of GPUs: "all", those of the config file, and those made at run time.
 * A group only chooses GPUs. Targets belong to them, so deleting a group undoes nothing. Pure. */
#pragma once

#include "base/json.h"
#include "model/node.h"

#define GROUPS_MAX 64

struct groups {
    const struct node *node;
    const struct file_groups *file;
    json_t *made; /* {"last": NUMBER, "groups": [{name, number, uuids}]} */
};

/* Each is {name, number, source, gpus: [index], absent: [uuid]}. "all" has the number 0; those of
 * the file have none. */
json_t *groups_list(const struct groups *groups);

/* One of those, by name or number; the caller owns it. */
MUST_CHECK int groups_find(const struct groups *groups, const char *name, json_t **ret_group,
                           struct error *err);

MUST_CHECK int groups_create(struct groups *groups, const char *name, struct error *err);
MUST_CHECK int groups_delete(struct groups *groups, const char *name, struct error *err);

/* Add or remove the GPUs of a selection. The UUID of a card that has gone can be removed too. */
MUST_CHECK int groups_edit(struct groups *groups, const char *name, const char *selection, bool add,
                           struct error *err);
