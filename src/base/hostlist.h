/* hostlist.h - lists of hosts as Slurm and pdsh write them: node[001-016,031],login1 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

#define HOSTLIST_MAX 200000
#define HOST_NAME_LONGEST 253

/* Add the short form of an array of names. Order and repeats do not matter. */
void hostlist_fold(const json_t *names, struct buffer *out);

/* Append to an array each name of one such list. Ansible's node[001:016] is understood too. */
MUST_CHECK int hostlist_expand(const char *list, json_t *names, struct error *err);

/* In lower case and without its domain. An address stays whole. */
struct phrase host_short_name(const char *name);
