/* tree.h - writing many small files under a node's root. The first failure sticks and turns the
 * rest into no-ops, so that callers read as a list of files and check once. */
#pragma once

#include "base/error.h"
#include "sim/node/node.h"

struct tree {
    const struct node *node;
    struct error *err;
    int status;
    char folder[PATH_MAX];
};

/* Makes a folder below the root, and makes it the one that the names below are relative to. */
void tree_enter(struct tree *tree, const char *format, ...) PRINTF_LIKE(2);

/* Rewrites a file in place if it differs, so that an open descriptor sees it, as in sysfs. */
void tree_put(struct tree *tree, const char *name, const char *format, ...) PRINTF_LIKE(3);

#define TREE_FILE_SIZE 4096
void tree_put_bytes(struct tree *tree, const char *name, const void *content, size_t length);

void tree_link(struct tree *tree, const char *name, const char *format, ...) PRINTF_LIKE(3);
void tree_set_mode(struct tree *tree, const char *name, mode_t mode);

/* Removes a file, a link or a whole folder, if it is there. */
void tree_remove(struct tree *tree, const char *name);
