/* logs.h - put kernel-log text into a node, as a saved file or through the live follower. */
#pragma once

#include "model/node.h"

/* Read `text` as a file; a form feed starts another. With `skim`, only the candidate lines. */
void logs_read_saved(struct node *node, const char *text, bool skim);

/* Let the kernel log these messages, one a line, at node->now. */
void logs_say(struct node *node, const char *format, ...) PRINTF_LIKE(2);

/* The total of a kind and code, at all addresses. */
uint64_t logs_total(const struct node *node, enum event_kind kind, int code);
