#include "sim/tool/tree.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

enum {
    CONTENT_SIZE = 2048
};

/* Formats the caller's variable arguments into an array, and gives the length. */
#define FORMAT_ARGUMENTS(array, format)                                  \
    ({                                                                   \
        va_list arguments;                                               \
        va_start(arguments, format);                                     \
        int wanted = vsnprintf(array, sizeof(array), format, arguments); \
        va_end(arguments);                                               \
        MIN((size_t)wanted, sizeof(array) - 1);                          \
    })

static char *path_of(const struct tree *tree, const char *name)
{
    return xasprintf("%s/%s", tree->folder, name);
}

static void fail(struct tree *tree, const char *path)
{
    tree->status = error_set(tree->err, -errno, "write %s: %m", path);
}

void tree_enter(struct tree *tree, const char *format, ...)
{
    char folder[CONTENT_SIZE];
    (void)FORMAT_ARGUMENTS(folder, format);
    node_path(tree->node, tree->folder, "root/%s", folder);
    if (tree->status == 0 && access(tree->folder, F_OK) < 0)
        tree->status = directory_create(tree->folder, 0755, tree->err);
}

void tree_put_bytes(struct tree *tree, const char *name, const void *content, size_t length)
{
    if (tree->status < 0)
        return;
    char present[TREE_FILE_SIZE + 1];
    AUTO_FREE char *path = path_of(tree, name);
    AUTO_FD int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (fd >= 0 && read(fd, present, sizeof present) == (ssize_t)length &&
        memcmp(present, content, length) == 0)
        return;
    if (fd < 0 || pwrite(fd, content, length, 0) < 0 || ftruncate(fd, (off_t)length) < 0)
        fail(tree, path);
}

void tree_put(struct tree *tree, const char *name, const char *format, ...)
{
    char content[CONTENT_SIZE];
    size_t length = FORMAT_ARGUMENTS(content, format);
    tree_put_bytes(tree, name, content, length);
}

void tree_link(struct tree *tree, const char *name, const char *format, ...)
{
    char target[PATH_MAX], present[PATH_MAX];
    size_t length = FORMAT_ARGUMENTS(target, format);
    AUTO_FREE char *path = path_of(tree, name);
    if (readlink(path, present, sizeof present) == (ssize_t)length &&
        memcmp(present, target, length) == 0)
        return;
    tree_remove(tree, name);
    if (tree->status == 0 && symlink(target, path) < 0)
        fail(tree, path);
}

void tree_set_mode(struct tree *tree, const char *name, mode_t mode)
{
    AUTO_FREE char *path = path_of(tree, name);
    if (tree->status == 0 && chmod(path, mode) < 0)
        fail(tree, path);
}

void tree_remove(struct tree *tree, const char *name)
{
    AUTO_FREE char *path = path_of(tree, name);
    if (tree->status < 0 || unlink(path) == 0 || errno == ENOENT)
        return;
    tree->status = directory_remove(path, tree->err);
}
