#include "source/saved/fleet_files.h"

#include "base/hostlist.h"
#include "base/memory.h"
#include "source/saved/input.h"
#include "source/saved/skim.h"

#define KEPT_MAX_BYTES (4 * MIB)
#define HOSTS_MAX_BYTES (16 * MIB)

struct phrase host_of_file(const char *path)
{
    const char *name = text_equal(path, "-") ? "stdin" : basename(path);

    return phrase_format("%.*s", (int)strcspn(name, "."), name);
}

static void take_object(struct fleet *fleet, const char *path, struct buffer *text)
{
    AUTO_JSON json_t *report = json_loadb(text->data, text->length, 0, NULL);
    struct error err;

    buffer_truncate(text, 0);
    if (report && !*json_get_text(report, "node"))
        json_put(report, "node", json_text(host_of_file(path).text));
    if (!report)
        fleet_note_unreadable(fleet, path, "JSON that is cut off or damaged; gather it again");
    else if (fleet_add(fleet, report, false, &err) < 0)
        fleet_note_unreadable(fleet, path, err.message);
}

static int skim_file(struct fleet *fleet, const char *path, struct skimmer *skimmer,
                     struct error *err)
{
    AUTO(input_close) struct input *input = NULL;
    struct block block;
    size_t objects = 0;

    int r = input_open(path, &input, err);
    while (r >= 0 && (r = input_read(input, &block, err)) > 0) {
        if (block.too_long || skimmer->kept.length > KEPT_MAX_BYTES)
            return error_set(
                err, -E2BIG,
                "longer than any report; give each report a file or a line of its own");
        for (const char *at = block.text; skim(skimmer, &at, block.text + block.length); objects++)
            take_object(fleet, path, &skimmer->kept);
    }
    if (r < 0)
        return r;
    if (skimmer->kept.length > 0)
        take_object(fleet, path, &skimmer->kept);
    else if (input_broke_off(input))
        return error_set(err, -EBADMSG, "a gzip file that is cut off; gather it again");
    else if (objects == 0)
        return error_set(err, -ENODATA,
                         "no report in it; `gpukeel status --json` may have failed on that node");
    return 0;
}

static void read_file(struct fleet *fleet, const char *path)
{
    struct skimmer skimmer = {0};
    struct error err;

    for (const char *const *key = fleet_keys; *key; key++)
        skim_want(&skimmer, *key);
    FOR_EACH(signal, fleet_signals)
        skim_want(&skimmer, signals[*signal].name);
    if (skim_file(fleet, path, &skimmer, &err) < 0)
        fleet_note_unreadable(fleet, path, err.message);
    buffer_free(&skimmer.kept);
}

static int is_report_name(const struct dirent *entry)
{
    return text_ends_with(entry->d_name, ".json") || text_ends_with(entry->d_name, ".json.gz");
}

void fleet_read_reports(struct fleet *fleet, const char *path)
{
    AUTO_FREE struct dirent **entries = NULL;

    int count = scandir(path, &entries, is_report_name, alphasort);
    if (count < 0)
        read_file(fleet, path);
    if (count == 0)
        fleet_note_unreadable(fleet, path, "a directory with no *.json in it");
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *file =
            xasprintf("%s%s%s", path, text_ends_with(path, "/") ? "" : "/", entries[i]->d_name);
        read_file(fleet, file);
        free(entries[i]);
    }
}

/* In an Ansible inventory, [headings] and variables=values are no hosts, and nor is anything under
 * a heading such as [all:vars] or [gpu:children]. */
static int read_hosts(char *text, json_t *names, struct error *err)
{
    bool lists_hosts = true;
    char *line, *word;

    for (size_t number = 1; (line = strsep(&text, "\n")); number++) {
        line[strcspn(line, "#;")] = '\0';
        line = text_trim(line);
        if (*line == '[') {
            lists_hosts = !strchr(line, ':');
            continue;
        }
        while (lists_hosts && (word = strsep(&line, " \t\"")) && !strchr(word, '='))
            if (hostlist_expand(word, names, err) < 0)
                return error_wrap(err, -EINVAL, "line %zu", number);
    }
    return 0;
}

static int read_hosts_file(const char *path, json_t *names, struct error *err)
{
    AUTO(input_close) struct input *input = NULL;
    AUTO_BUFFER struct buffer text = {0};
    struct block block;

    int r = input_open(path, &input, err);
    while (r >= 0 && (r = input_read(input, &block, err)) > 0) {
        if (text.length > HOSTS_MAX_BYTES)
            return error_set(err, -EFBIG, "longer than any list of hosts");
        buffer_add_bytes(&text, block.text, block.length);
    }
    return r < 0 ? r : read_hosts(text.data, names, err);
}

int fleet_read_expected(struct fleet *fleet, const char *path_or_list, struct error *err)
{
    const bool is_list = strpbrk(path_or_list, "[,") && access(path_or_list, F_OK) < 0;
    AUTO_JSON json_t *names = json_array();

    int r = is_list ? hostlist_expand(path_or_list, names, err)
                    : read_hosts_file(path_or_list, names, err);
    if (r == 0 && json_array_size(names) == 0)
        r = error_set(err, -ENODATA, "names no host");
    if (r < 0)
        return error_wrap(err, r, "--expect %.100s", path_or_list);
    fleet->expected = TAKE(names);
    return 0;
}
