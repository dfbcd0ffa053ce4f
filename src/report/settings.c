#include "report/settings.h"

/* A table is an array of rows: {"cells": [text], "notes": [text], "gpus": [index]}. Its first row
 * is the heading, and its second column is made from "gpus". */
#define COLUMNS_MAX 6
#define CELLS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *or_dash(const char *text)
{
    return *text ? text : "-";
}

static json_t *make_row(const char *const cells[], json_t *notes)
{
    json_t *texts = json_array();

    for (; *cells; cells++)
        json_push(texts, json_text(or_dash(*cells)));
    return json_pack("{so so s[]}", "cells", texts, "notes", notes ?: json_array(), "gpus");
}

static json_t *table_of(const char *const heading[])
{
    return json_pack("[o]", make_row(heading, NULL));
}

/* Takes over `notes`, which may be NULL. */
static void add_for_gpu(json_t *table, int64_t gpu, const char *const cells[], json_t *notes)
{
    AUTO_JSON json_t *new = make_row(cells, notes);
    json_t *row, *home = new;
    size_t i;

    json_array_foreach(table, i, row)
        if (json_equal(json_object_get(row, "cells"), json_object_get(new, "cells")) &&
            json_equal(json_object_get(row, "notes"), json_object_get(new, "notes")))
            home = row;
    if (home == new)
        json_push(table, json_incref(new));
    json_push(json_object_get(home, "gpus"), json_integer(gpu));
}

/* "0-2,7" */
static json_t *ranges_of(const json_t *numbers)
{
    AUTO_BUFFER struct buffer text = {0};

    for (size_t first = 0, last; first < json_array_size(numbers); first = last + 1) {
        const json_int_t start = json_integer_value(json_array_get(numbers, first));

        last = first;
        while (last + 1 < json_array_size(numbers) &&
               json_integer_value(json_array_get(numbers, last + 1)) ==
                   start + (json_int_t)(last + 1 - first))
            last++;
        buffer_separate(&text, ",");
        buffer_printf(&text, "%lld", start);
        if (last > first)
            buffer_printf(&text, "-%lld", start + (json_int_t)(last - first));
    }
    return json_string(text.length ? text.data : "none");
}

static const char *cell_of(const json_t *row, size_t column)
{
    return json_string_value(json_array_get(json_object_get(row, "cells"), column));
}

static enum tone tone_of_state(const char *state)
{
    static const char *const good[] = {"holds", "done", "unchanged", "applied, not verifiable"};
    static const char *const bad[] = {"drifted", "failed", "refused", "not rolled back"};
    static const char *const plain[] = {"-", "planned", "left"};

    if (text_find(state, good, ARRAY_LEN(good)) >= 0)
        return TONE_GOOD;
    if (text_find(state, bad, ARRAY_LEN(bad)) >= 0)
        return TONE_BAD;
    return text_find(state, plain, ARRAY_LEN(plain)) >= 0 ? TONE_PLAIN : TONE_WARNING;
}

static void print_row(struct page *page, const json_t *heading, const json_t *row,
                      const int widths[])
{
    const json_t *note;
    size_t i;

    for (size_t column = 0; cell_of(row, column); column++) {
        const char *text = cell_of(row, column);
        const bool state = text_equal(cell_of(heading, column), "STATE");

        page_cell(page,
                  row == heading ? TONE_FAINT
                  : state        ? tone_of_state(text)
                                 : TONE_PLAIN,
                  -widths[column] - 2, text);
    }
    page_end_line(page);
    json_array_foreach(json_object_get(row, "notes"), i, note) {
        page_cell(page, TONE_PLAIN, 4, "");
        page_wrap(page, TONE_FAINT, 4, json_string_value(note));
    }
}

static void print_table(struct page *page, json_t *table)
{
    int widths[COLUMNS_MAX] = {0};
    json_t *row;
    size_t i;

    json_array_foreach(table, i, row) {
        const json_t *gpus = json_object_get(row, "gpus");
        if (json_array_size(gpus) > 0)
            (void)json_array_set_new(json_object_get(row, "cells"), 1, ranges_of(gpus));
        for (size_t column = 0; cell_of(row, column); column++)
            widths[column] = MAX(widths[column], (int)strlen(cell_of(row, column)));
    }
    json_array_foreach(table, i, row)
        print_row(page, json_array_get(table, 0), row, widths);
}

static json_t *notes_of(const json_t *item)
{
    json_t *notes = json_array(), *under;
    size_t i;

    if (*json_get_text(item, "detail"))
        json_push(notes, json_text(json_get_text(item, "detail")));
    json_array_foreach(json_object_get(item, "shadows"), i, under)
        json_push(notes, json_sprintf("shadows %s %s %s", json_get_text(under, "target"),
                                      text_equal(json_get_text(under, "source"), "file") ? "from"
                                                                                         : "set by",
                                      json_get_text(under, "origin")));
    return notes;
}

static json_t *lease_text(const json_t *lease)
{
    const char *job = json_get_text(lease, "job"), *until = json_get_text(lease, "until");

    return json_sprintf("lease %lld%s%s%s%s%s", (long long)json_get_integer(lease, "id"),
                        *job ? ", for job " : "", job, *until ? ", until " : "", until,
                        json_is_true(json_object_get(lease, "tied")) ? ", while its command runs"
                                                                     : "");
}

static json_t *origin_note(const json_t *setting)
{
    const char *source = json_get_text(setting, "source"),
               *origin = json_get_text(setting, "origin");

    if (text_equal(source, "lease"))
        return lease_text(json_object_get(setting, "lease"));
    return json_sprintf("%s %s", text_equal(source, "set") ? "set by" : "from", origin);
}

static json_t *enforced_note(const json_t *gpu)
{
    const json_t *profiles = json_object_get(gpu, "profiles");
    AUTO_JSON json_t *enforced = ranges_of(json_object_get(profiles, "enforced"));
    AUTO_JSON json_t *supported = ranges_of(json_object_get(profiles, "supported"));

    return json_sprintf("enforced: %s; supported: %s", json_string_value(enforced),
                        json_string_value(supported));
}

/* "85% (595 W)", "on (off next)" */
static struct phrase beside(const char *text, const char *other, const char *suffix)
{
    return *other && *text && !text_equal(text, other)
               ? phrase_format("%s (%s%s)", text, other, suffix)
               : phrase_format("%s", text);
}

static bool has_text(const json_t *array, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (text_equal(json_string_value(json_array_get(array, i)), text))
            return true;
    return false;
}

static void add_setting(json_t *table, const json_t *gpu, enum setting which, bool mixed)
{
    const json_t *setting = json_object_get(json_object_get(gpu, "settings"), settings[which].name);
    const char *target = json_get_text(setting, "target"),
               *current = json_get_text(setting, "current");

    if (!*target && !*current)
        return;

    json_t *notes = notes_of(setting);
    if (*target)
        (void)json_array_insert_new(notes, 0, origin_note(setting));
    if (which == SETTING_POWER_PROFILES && *current)
        json_push(notes, enforced_note(gpu));
    add_for_gpu(table, json_get_integer(gpu, "index"),
                CELLS(phrase_format("%s%s", settings[which].name, mixed ? " *" : "").text, "",
                      beside(target, json_get_text(setting, "resolved"), "").text,
                      beside(current, json_get_text(setting, "pending"), " next").text,
                      json_get_text(setting, "state")),
                notes);
}

static void say_who_is_silent(struct page *page, const json_t *gpus)
{
    const json_t *gpu;
    size_t i;

    json_array_foreach(gpus, i, gpu)
        if (!text_equal(json_get_text(gpu, "state"), "answering"))
            page_wrap(page, TONE_WARNING, 0,
                      phrase_format("GPU %d was not read: %s.", (int)json_get_integer(gpu, "index"),
                                    json_get_text(gpu, "state"))
                          .text);
}

void report_settings(struct page *page, const json_t *reply)
{
    AUTO_JSON json_t *table = table_of(CELLS("SETTING", "GPUS", "TARGET", "CURRENT", "STATE"));
    const json_t *gpus = json_object_get(reply, "gpus"), *mixed = json_object_get(reply, "mixed"),
                 *gpu;
    size_t i;

    FOR_EACH_SETTING(setting)
        json_array_foreach(gpus, i, gpu)
            add_setting(table, gpu, setting, has_text(mixed, settings[setting].name));
    print_table(page, table);
    if (json_array_size(mixed) > 0)
        page_wrap(page, TONE_FAINT, 0, "* mixed: these GPUs differ");
    say_who_is_silent(page, gpus);
    if (!json_is_true(json_object_get(reply, "agent")) &&
        !json_is_true(json_object_get(reply, "holds")))
        page_wrap(page, TONE_PLAIN, 0,
                  "No agent is running to repair this: start gpukeeld, or run `sudo gpukeel config "
                  "enforce`.");
}

static const char *conclusion(const json_t *reply, bool stuck)
{
    const char *outcome = json_get_text(reply, "outcome");

    if (json_is_true(json_object_get(reply, "dry_run")))
        return "This was a dry run: nothing was changed.";
    if (json_is_true(json_object_get(reply, "fleeting")))
        return "Partly done: with persistence off and no agent, the driver forgets these as soon "
               "as nothing uses the GPU. Start gpukeeld, or set --persistence on.";
    if (text_equal(outcome, "done"))
        return "Done.";
    if (!text_equal(outcome, "not done"))
        return "Partly done.";
    return stuck ? "Not done, and not all could be rolled back; the agent keeps trying to."
                 : "Not done: the GPUs and their targets are as they were.";
}

void report_steps(struct page *page, const json_t *reply)
{
    AUTO_JSON json_t *table = table_of(CELLS("SETTING", "GPUS", "FROM", "TO", "STATE"));
    const bool given_up = text_equal(json_get_text(reply, "outcome"), "not done");
    const json_t *step, *lease = json_object_get(reply, "lease");
    bool stuck = false;
    size_t i;

    json_array_foreach(json_object_get(reply, "steps"), i, step) {
        const char *state = json_get_text(step, "state");
        json_t *notes = notes_of(step);

        if (text_equal(state, "left"))
            json_push(notes, json_string("no longer held; the GPU keeps this value"));
        stuck |= text_equal(state, "not rolled back");
        add_for_gpu(table, json_get_integer(step, "gpu"),
                    CELLS(json_get_text(step, "setting"), "", json_get_text(step, "from"),
                          json_get_text(step, "to"),
                          given_up && text_equal(state, "planned") ? "not tried" : state),
                    notes);
    }
    if (json_array_size(table) == 1) {
        page_wrap(page, TONE_PLAIN, 0, "There was nothing to change.");
        return;
    }
    print_table(page, table);
    page_wrap(page, TONE_STRONG, 0, conclusion(reply, stuck));
    if (json_is_object(lease)) {
        AUTO_JSON json_t *terms = lease_text(lease),
                         *line = json_sprintf("This is %s.", json_string_value(terms));
        page_wrap(page, TONE_PLAIN, 0, json_string_value(line));
    }
}

static struct phrase clock_span(const json_t *row)
{
    const json_t *clock, *clocks = json_object_get(row, "graphics_mhz");
    json_int_t least = INT32_MAX, most = 0;
    size_t i;

    json_array_foreach(clocks, i, clock) {
        least = MIN(least, json_integer_value(clock));
        most = MAX(most, json_integer_value(clock));
    }
    return phrase_format("memory %lld MHz with GPU %lld-%lld MHz (%zu steps)",
                         (long long)json_get_integer(row, "memory_mhz"), MIN(least, most), most, i);
}

static struct phrase power_span(const json_t *power)
{
    if (!json_is_number(json_object_get(power, "max")))
        return (struct phrase){"unsupported"};
    return phrase_format("%g-%g W, default %g W", json_number_value(json_object_get(power, "min")),
                         json_number_value(json_object_get(power, "max")),
                         json_number_value(json_object_get(power, "default")));
}

static void add_profiles(json_t *table, const json_t *gpu)
{
    const json_t *profiles = json_object_get(gpu, "profiles");
    const bool has = json_is_array(json_object_get(profiles, "supported"));
    AUTO_JSON json_t *supported = ranges_of(json_object_get(profiles, "supported"));
    AUTO_JSON json_t *requested = ranges_of(json_object_get(profiles, "requested"));
    AUTO_JSON json_t *enforced = ranges_of(json_object_get(profiles, "enforced"));

    add_for_gpu(table, json_get_integer(gpu, "index"),
                CELLS("power-profiles", "", has ? json_string_value(supported) : "unsupported"),
                has ? json_pack("[o]", json_sprintf("requested: %s; enforced: %s",
                                                    json_string_value(requested),
                                                    json_string_value(enforced)))
                    : NULL);
}

void report_limits(struct page *page, const json_t *reply)
{
    AUTO_JSON json_t *table = table_of(CELLS("SETTING", "GPUS", "VALID"));
    const json_t *gpus = json_object_get(reply, "gpus"), *gpu, *row;
    size_t i, j;

    json_array_foreach(gpus, i, gpu) {
        const int64_t index = json_get_integer(gpu, "index");

        if (!text_equal(json_get_text(gpu, "state"), "answering"))
            continue;
        add_for_gpu(table, index,
                    CELLS("power-limit", "", power_span(json_object_get(gpu, "power_watts")).text),
                    NULL);
        json_array_foreach(json_object_get(gpu, "clocks"), j, row)
            add_for_gpu(table, index, CELLS("clocks", "", clock_span(row).text), NULL);
        add_profiles(table, gpu);
    }
    print_table(page, table);
    say_who_is_silent(page, gpus);
}

void report_changes(struct page *page, const json_t *reply)
{
    const json_t *line;
    size_t i;

    json_array_foreach(json_object_get(reply, "changes"), i, line) {
        page_cell(page, TONE_PLAIN, 0, json_string_value(line) ?: "");
        page_end_line(page);
    }
    if (i == 0)
        page_wrap(page, TONE_PLAIN, 0, "gpukeel has changed no setting.");
}

static void add_group(json_t *table, const json_t *group)
{
    AUTO_JSON json_t *gpus = ranges_of(json_object_get(group, "gpus"));
    const json_t *number = json_object_get(group, "number"), *uuid;
    json_t *notes = json_array();
    size_t i;

    json_array_foreach(json_object_get(group, "absent"), i, uuid)
        json_push(notes, json_sprintf("%s is not on this node", json_string_value(uuid)));
    json_push(table, make_row(CELLS(json_get_text(group, "name"), json_string_value(gpus),
                                    json_is_integer(number)
                                        ? phrase_format("%lld", json_integer_value(number)).text
                                        : "",
                                    json_get_text(group, "source")),
                              notes));
}

void report_groups(struct page *page, const json_t *reply)
{
    AUTO_JSON json_t *table = table_of(CELLS("GROUP", "GPUS", "NUMBER", "SOURCE"));
    const json_t *group;
    size_t i;

    json_array_foreach(json_object_get(reply, "groups"), i, group)
        add_group(table, group);
    if (json_object_get(reply, "group"))
        add_group(table, json_object_get(reply, "group"));
    print_table(page, table);
}

json_t *report_file_json(const char *path, const struct file_groups *file)
{
    json_t *targets = json_array();

    FOR_EACH_OF(target, file->targets, file->target_count) {
        const struct file_group *group = &file->groups[target->group];
        json_push(targets, json_pack("{so so so ss ss}", "group", json_text(group->name), "gpus",
                                     json_text(group->gpus[0] ? group->gpus : "all"), "hosts",
                                     json_text(group->hosts[0] ? group->hosts : "*"), "setting",
                                     settings[target->setting].name, "target",
                                     setting_text(target->setting, target->value).text));
    }
    return json_pack("{ss so so}", "outcome", "done", "file", json_text(path), "targets", targets);
}

void report_file(struct page *page, const json_t *reply)
{
    AUTO_JSON json_t *table = table_of(CELLS("GROUP", "GPUS", "HOSTS", "SETTING", "TARGET"));
    const json_t *target;
    size_t i;

    json_array_foreach(json_object_get(reply, "targets"), i, target)
        json_push(table,
                  make_row(CELLS(json_get_text(target, "group"), json_get_text(target, "gpus"),
                                 json_get_text(target, "hosts"), json_get_text(target, "setting"),
                                 json_get_text(target, "target")),
                           NULL));
    if (i > 0)
        print_table(page, table);
    page_cell(page, TONE_PLAIN, 0, json_get_text(reply, "file"));
    page_cell(page, TONE_PLAIN, 0, i > 0 ? " is valid." : " is valid, and changes no setting.");
    page_end_line(page);
}
