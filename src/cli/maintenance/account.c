/* account.c - the account of a release, in words. */
#include "base/clock.h"
#include "cli/maintenance/maintenance.h"
#include "model/persistence.h"

#define INDENT 2

static void add_line(struct page *page, enum tone tone, struct buffer *line)
{
    if (line->length > 0)
        page_wrap(page, tone, INDENT, line->data);
    buffer_truncate(line, 0);
}

bool account_has_holder(const json_t *account, const char *name)
{
    const json_t *holder;
    size_t i;

    json_array_foreach(json_object_get(account, "holders"), i, holder)
        if (json_says(holder, "name", name))
            return true;
    return false;
}

static void describe_holder(struct buffer *out, const json_t *holder)
{
    const char *kind = json_get_text(holder, "kind"), *name = json_get_text(holder, "name");
    const char *unit = json_get_text(holder, "unit"), *after_name = text_after(unit, name);

    if (text_equal(kind, "module"))
        buffer_printf(out, "module %s", name);
    else if (!text_equal(kind, "process"))
        buffer_printf(out, "legacy persistence mode (%s; `nvidia-smi -pm 0` ends it)",
                      json_get_text(holder, "evidence"));
    else if (!*unit || (after_name && text_equal(after_name, ".service")))
        buffer_printf(out, "%s (pid %d)", name, (int)json_get_integer(holder, "pid"));
    else
        buffer_printf(out, "%s (pid %d, %s)", name, (int)json_get_integer(holder, "pid"), unit);
}

/* One line for each, so that a name or PID can be searched for. */
static void add_holders(struct page *page, const char *heading, const json_t *account)
{
    const json_t *holders = json_object_get(account, "holders"), *holder;
    const int64_t unexamined = json_get_integer(account, "unexamined_processes");
    AUTO_BUFFER struct buffer line = {0};
    size_t i;

    buffer_printf(&line, "%s:%s", heading, json_array_size(holders) ? "" : " none found.");
    add_line(page, TONE_PLAIN, &line);
    json_array_foreach(holders, i, holder) {
        buffer_add(&line, "  ");
        describe_holder(&line, holder);
        add_line(page, TONE_PLAIN, &line);
    }
    if (unexamined > 0)
        buffer_printf(&line, "  %d other process%s could not be examined%s.", (int)unexamined,
                      unexamined == 1 ? "" : "es", geteuid() == 0 ? "" : "; that takes root");
    add_line(page, TONE_FAINT, &line);
    if (account_has_holder(account, DISPLAY_MODULE))
        page_wrap(page, TONE_PLAIN, INDENT, DISPLAY_MODULE_ADVICE ".");
}

void maintenance_holders_text(struct page *page, const json_t *account)
{
    add_holders(page, "Holders", account);
}

void maintenance_begin_text(struct page *page, const json_t *account)
{
    const size_t count = json_array_size(json_object_get(account, "gpus"));
    const bool released = json_get_flag(account, "agent");
    AUTO_BUFFER struct buffer line = {0};

    if (released)
        buffer_printf(
            &line,
            "Released %zu GPU%s; enforcement paused for at most %s; kernel log still watched.",
            count, text_plural(count),
            duration_text(json_get_integer(account, "duration_ms")).text);
    else
        buffer_add(&line,
                   "No agent is running, so gpukeel holds no GPU and has nothing to release.");
    add_line(page, TONE_STRONG, &line);
    if (json_get_flag(account, "stops_persistenced"))
        page_wrap(page, TONE_PLAIN, 0, "Stopped " PERSISTENCE_DAEMON ".");
    add_holders(page, released ? "Other holders" : "Holders", account);
}

static void describe_versions(struct buffer *out, const json_t *after)
{
    const json_t *driver = json_object_get(after, "driver");
    const char *module = json_get_text(driver, "version"),
               *disk = json_get_text(driver, "disk_version");
    const char *library = json_get_text(driver, "library_version");
    const char *manager = json_get_text(driver, "fabric_manager_version");

    if (*module && text_equal(module, library))
        buffer_printf(out, "After: module and library %s", module);
    else
        buffer_printf(out, "After: module %s, library %s", *module ? module : "not found",
                      *library ? library : "of unknown version");
    if (*disk && !text_equal(disk, module))
        buffer_printf(out, ", module on disk %s", disk);
    if (*manager)
        buffer_printf(out, ", Fabric Manager %s", manager);
    if (json_get_flag(after, "mismatch"))
        buffer_add(out, "  MISMATCH");
}

static void describe_gpus(struct buffer *out, const json_t *account, const json_t *after)
{
    const json_t *replaced = json_object_get(after, "replaced"), *item;
    const int64_t passed = json_get_integer(after, "passed_through");
    const size_t count = json_array_size(json_object_get(account, "gpus"));
    size_t i;

    buffer_printf(out, "%d/%zu GPU%s back", (int)json_get_integer(after, "back"), count,
                  text_plural(count));
    if (json_get_flag(after, "uuids_compared") && json_array_size(replaced) == 0)
        buffer_printf(out, " with the same UUID%s", text_plural(count));
    json_array_foreach(replaced, i, item)
        buffer_printf(out, "; GPU %d is another card", (int)json_integer_value(item));
    if (passed > 0)
        buffer_printf(out, "; %d passed through", (int)passed);
    json_array_foreach(json_object_get(after, "verified"), i, item)
        buffer_printf(out, "%s%s", i ? ", " : "; ", json_string_value(item));
    if (i > 0)
        buffer_add(out, json_is_false(json_object_get(account, "agent"))
                            ? " verified"
                            : " reapplied and verified");
    json_array_foreach(json_object_get(after, "unverifiable"), i, item)
        buffer_printf(out, "%s%s", i ? ", " : "; ", json_string_value(item));
    if (i > 0)
        buffer_add(out, " applied, not verifiable");
}

static void add_verification(struct page *page, const json_t *account, const json_t *after)
{
    AUTO_BUFFER struct buffer line = {0};
    const json_t *warning;
    size_t i;

    describe_versions(&line, after);
    page_cell(page, json_get_flag(after, "mismatch") ? TONE_BAD : TONE_PLAIN, 0, line.data);
    page_end_line(page);
    buffer_truncate(&line, 0);
    describe_gpus(&line, account, after);
    add_line(page, TONE_PLAIN, &line);
    json_array_foreach(json_object_get(after, "warnings"), i, warning) {
        buffer_printf(&line, "Warning: %s", json_string_value(warning));
        add_line(page, TONE_WARNING, &line);
    }
    if (json_get_flag(after, "ready")) {
        const bool failed = json_get_integer(account, "command_status") != 0;
        page_wrap(page, failed ? TONE_WARNING : TONE_GOOD, 0,
                  failed ? "The node is ready, but the command failed." : "READY");
        return;
    }
    buffer_printf(&line, "NOT READY: %s.", json_get_text(after, "reason"));
    add_line(page, TONE_BAD, &line);
    page_field(page, "Next", json_get_text(after, "next"));
}

void maintenance_end_text(struct page *page, const json_t *account)
{
    const json_t *started = json_object_get(account, "persistenced_started");
    const json_t *after = json_object_get(account, "after");

    if (json_is_false(json_object_get(account, "ended")))
        page_wrap(page, TONE_PLAIN, INDENT,
                  after ? "The release was over before the command was; --for gives it more time."
                        : "Nothing is released.");
    else if (!after)
        page_wrap(page, TONE_PLAIN, INDENT,
                  "Ended, but another release still covers the same GPUs.");
    if (json_is_true(started))
        page_wrap(page, TONE_PLAIN, INDENT, "Started " PERSISTENCE_DAEMON ".");
    else if (started)
        page_wrap(page, TONE_BAD, INDENT, "`systemctl start " PERSISTENCE_DAEMON "` failed.");
    if (after)
        add_verification(page, account, after);
}
