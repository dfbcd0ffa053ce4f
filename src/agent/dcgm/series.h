/* series.h - the node as dcgm-exporter's metrics. */
#pragma once

#include "agent/dcgm/entities.h"

void dcgm_write_series(struct buffer *out, const struct node *node,
                       const struct dcgm_options *options, const struct dcgm_counters *counters);

/* Add to a list the counters that none of the node's GPUs supports. False while none answers. */
bool dcgm_list_unsupported(struct buffer *list, const struct node *node,
                           const struct dcgm_options *options,
                           const struct dcgm_counters *counters);
