/* load.h - how busy the host is, from a few files of procfs that stay open. */
#pragma once

#include "model/node.h"

struct host_load;

/* `root` is borrowed, and must stay open. */
struct host_load *host_load_new(int root);
void host_load_free(struct host_load *load);

/* Refresh the host's readings. Those that are rates cover the time since the last call, so the
 * first call leaves them unread. What this kernel does not show is unsupported. */
void host_load_read(struct host_load *load, struct host *host, int64_t now_ms);
