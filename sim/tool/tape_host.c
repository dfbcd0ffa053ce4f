/* The host's files of a recording. Every directory above an entry is a real one, and a link's
 * target is a path from the root without "..". So nothing can lead out of the root. */
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "sim/playback/functions.h"
#include "sim/tool/tape.h"

#define MAX_ENTRIES 50000
#define MAX_PATH 512
#define MAX_UPTIME (INT64_C(20) * 365 * 86400)

static const char *const kinds[] = {"file", "directory", "link", "masked"};

static bool is_plain_path(const char *path)
{
    char copy[MAX_PATH];

    if (strlen(path) >= sizeof copy || path[text_printable_prefix(path)])
        return false;
    TEXT_COPY(copy, path);
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
        if (!*name || text_equal(name, ".") || text_equal(name, "..") || strlen(name) > NAME_MAX)
            return false;
    return true;
}

static bool matches(const char *path, const char *pattern)
{
    return fnmatch(pattern, path, FNM_EXTMATCH | FNM_PATHNAME) == 0;
}

/* gpukeel signals the processes that it finds, and loads a library that it finds. */
static const char *objection(const char *kind, const char *path, const json_t *line)
{
    const char *in_proc = text_after(path, "proc/");
    const int64_t pid = in_proc ? strtoll(in_proc, NULL, 10) : 0;
    const bool is_kthreadd = text_equal(path, "proc/2/comm") &&
                             json_says(line, "text", "kthreadd\n") && !json_object_get(line, "hex");

    if (!is_plain_path(path) ||
        (text_equal(kind, "link") && !is_plain_path(json_get_text(line, "to"))))
        return "a path must start below the root, hold no \".\" or \"..\", and be shorter than 512 "
               "bytes";
    if (matches(basename(path), "*.so?(.*)"))
        return "a recording holds no library";
    if (pid != 0 && !is_kthreadd && (pid <= LAST_REAL_PID || pid > INT32_MAX))
        return "a PID must be above 4194304, so that it is no real process's";
    if (text_equal(kind, "link") && !text_after(path, "sys/") &&
        !text_after(path, "var/lib/dkms/") && !matches(path, "proc/*/fd/*"))
        return "links belong in sys, var/lib/dkms and proc/PID/fd";
    if (text_equal(kind, "masked") && !text_ends_with(path, ".service"))
        return "only a service can be masked";
    return NULL;
}

static const char *kind_of(const json_t *line)
{
    FOR_EACH(kind, kinds)
        if (json_object_get(line, *kind))
            return *kind;
    return NULL;
}

/* Directories may be named any number of times. Of other entries, the last counts. */
static int claim(struct tape *tape, const char *path, json_t *line, struct error *err)
{
    const json_t *known = json_object_get(tape->host, path);

    if (known && !text_equal(kind_of(known), kind_of(line)))
        return error_set(err, -EBADMSG, "%s is both a %s and a %s", path, kind_of(known),
                         kind_of(line));
    if (json_object_size(tape->host) >= MAX_ENTRIES)
        return error_set(err, -EFBIG, "there are more files than the limit of %d", MAX_ENTRIES);
    json_put(tape->host, path, json_incref(line));
    return 0;
}

int tape_add_host_line(struct tape *tape, json_t *line, struct error *err)
{
    const char *kind = kind_of(line);

    if (json_object_get(line, "log")) {
        buffer_printf(&tape->log, "%s\n", json_get_text(line, "log"));
        return 0;
    }
    if (!kind)
        return error_set(err, -EBADMSG, "it is no kind of line that a recording has");

    const char *path = json_get_text(line, kind), *why = objection(kind, path, line);
    if (why)
        return error_set(err, -EPERM, "%s", why);
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *above = xasprintf("%.*s", (int)(slash - path), path);
        AUTO_JSON json_t *directory = json_pack("{ss}", "directory", "");
        int r = claim(tape, above, directory, err);
        if (r < 0)
            return r;
    }
    return claim(tape, path, line, err);
}

/* The shortest way from the link's directory, as sysfs writes it. */
static int write_link(int root, const char *path, const char *target)
{
    AUTO_BUFFER struct buffer way = {0};
    size_t shared = 0;

    for (size_t i = 0; path[i] && path[i] == target[i]; i++)
        shared = path[i] == '/' ? i + 1 : shared;
    for (const char *slash = path + shared; (slash = strchr(slash, '/')); slash++)
        buffer_add(&way, "../");
    buffer_add(&way, target + shared);
    return symlinkat(way.data, root, path);
}

static int write_file(int root, const char *path, const json_t *line, const char *more)
{
    AUTO_BUFFER struct buffer content = {0};
    const mode_t mode = json_get_flag(line, "denied") ? 0 : text_after(path, "dev/") ? 0666 : 0644;

    buffer_printf(&content, "%s%s", json_get_text(line, "text"), more);
    for (const char *hex = json_get_text(line, "hex"); hex[0] && hex[1]; hex += 2)
        buffer_add_bytes(&content, &(char){(char)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16)},
                         1);

    AUTO_FD int fd =
        openat(root, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    return fd < 0 ? -1 : fd_write_all(fd, content.data, content.length);
}

static int write_entry(int root, const char *path, const json_t *line, const struct buffer *log)
{
    const char *kind = kind_of(line);

    if (text_equal(kind, "directory"))
        return mkdirat(root, path, 0755);
    if (text_equal(kind, "link"))
        return write_link(root, path, json_get_text(line, "to"));
    if (text_equal(kind, "masked"))
        return symlinkat("/dev/null", root, path);
    return write_file(root, path, line, text_equal(path, "dev/kmsg") ? buffer_text(log) : "");
}

int tape_write_host(const struct tape *tape, const char *root, struct error *err)
{
    AUTO_FD int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const int64_t uptime = json_get_integer(tape->heading, "uptime_seconds");
    const json_t *line;
    const char *path;

    /* Entries are in the order of their first mention, so each directory comes before its own. */
    json_object_foreach(tape->host, path, line)
        if (write_entry(root_fd, path, line, &tape->log) < 0)
            return error_set(err, -errno, "write %s/%s: %m", root, path);

    /* The node has been up for as long as the recorded one had, so its log is as old. */
    const struct phrase booted = phrase_format(
        "btime %" PRId64 "\n", clock_now().wall_ms / SECOND_MS - MIN(MAX(uptime, 0), MAX_UPTIME));
    if (uptime > 0 && json_object_get(json_object_get(tape->host, "proc"), "directory") &&
        write_file(root_fd, "proc/stat", NULL, booted.text) < 0)
        return error_set(err, -errno, "write %s/proc/stat: %m", root);
    return 0;
}
