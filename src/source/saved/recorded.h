/* recorded.h - turn an answer of /api/v1/history back into samples. */
#pragma once

#include "base/json.h"
#include "model/node.h"

/* Each step's means become one sample of `node`, which starts zeroed; `on_sample` is called as in
 * saved.h. History names a card only by its UUID, so `cards`, the "gpus" of a report or NULL, say
 * what it is. Returns whether there was any sample. */
bool recorded_replay(const json_t *history, const json_t *cards, struct node *node,
                     void (*on_sample)(void *context), void *context);
