#include "report/bill_text.h"

#include "base/clock.h"

#include <ctype.h>
#include <math.h>

#define GIB 0x1p30
#define NAME_WIDTH_MIN 16

struct sheet {
    struct page *page;
    const char *by;
    bool each_work; /* the rows are not summed by anything */
    int name_width, user_width, gpus_width;
    int decimals;
};

static double number_of(const json_t *row, const char *key)
{
    return json_number_value(json_object_get(row, key));
}

static struct phrase user_of(const json_t *row)
{
    if (*json_get_text(row, "user"))
        return phrase_format("%s", json_get_text(row, "user"));
    if (json_is_integer(json_object_get(row, "uid")))
        return phrase_format("uid %d", (int)json_get_integer(row, "uid"));
    return (struct phrase){""};
}

/* "0-3,6" */
static struct phrase gpus_of(const json_t *row)
{
    const json_t *gpus = json_object_get(row, "gpus");
    AUTO_BUFFER struct buffer text = {0};

    for (size_t from = 0, to = 0; from < json_array_size(gpus); from = ++to) {
        json_int_t first = json_integer_value(json_array_get(gpus, from));
        while (json_integer_value(json_array_get(gpus, to + 1)) ==
               first + (json_int_t)(to + 1 - from))
            to++;
        buffer_separate(&text, ",");
        buffer_printf(&text, "%d", (int)first);
        if (to > from)
            buffer_printf(&text, "-%d", (int)first + (int)(to - from));
    }
    return phrase_format("%s", buffer_text(&text));
}

static struct phrase work_of(const json_t *row)
{
    const char *job = json_get_text(row, "job"), *pod = json_get_text(row, "pod");
    const char *container = json_get_text(row, "container");

    if (*job)
        return phrase_format("job %s", job);
    if (*json_get_text(row, "pod_name"))
        return phrase_format("pod %s/%s", json_get_text(row, "account"),
                             json_get_text(row, "pod_name"));
    if (*pod)
        return phrase_format("pod %.8s%s%.6s", pod, *container ? "/" : "", container);
    if (*container)
        return phrase_format("container %s", container);
    return phrase_format("%s", json_get_text(row, "program"));
}

static struct phrase name_of(const struct sheet *sheet, const json_t *row)
{
    const char *kind = json_get_text(row, "kind"), *by = sheet->by;

    if (!text_equal(kind, "work"))
        return *kind ? phrase_format("(%s)", kind) : (struct phrase){"total"};
    if (sheet->each_work)
        return work_of(row);
    if (text_equal(by, "gpu"))
        return phrase_format("%s %.12s", gpus_of(row).text, json_get_text(row, "uuid"));

    struct phrase name =
        text_equal(by, "user") ? user_of(row) : phrase_format("%s", json_get_text(row, by));
    if (name.text[0])
        return name;
    return text_equal(by, "user") || text_equal(by, "account") ? (struct phrase){"unknown"}
                                                               : phrase_format("(no %s)", by);
}

static struct phrase figure(const json_t *row, const char *key, double unit, int decimals)
{
    return json_is_number(json_object_get(row, key))
               ? phrase_format("%.*f", decimals, number_of(row, key) / unit)
               : (struct phrase){"-"};
}

static void add_cell(struct page *page, enum tone tone, int width, const char *text)
{
    page_cell(page, tone, width, text);
    page_cell(page, TONE_PLAIN, 2, "");
}

/* With no row, the titles. */
static void add_figures(const struct sheet *sheet, const json_t *row, enum tone tone)
{
    const struct {
        const char *title, *key;
        double unit;
        int width, decimals;
    } columns[] = {
        {"GPU-h", "gpu_hours", 1, 6, sheet->decimals},
        {"BUSY", "busy_gpu_hours", 1, 6, sheet->decimals},
        {"kWh", "energy_kwh", 1, 6, sheet->decimals},
        {"PEAK GiB", "peak_memory_bytes", GIB, 8, 1},
        {"THROTTLED", "throttled_gpu_hours", 1, 9, sheet->decimals},
        {"XIDS", "xids", 1, 4, 0},
    };

    FOR_EACH(column, columns)
        add_cell(sheet->page, tone, column->width,
                 row ? figure(row, column->key, column->unit, column->decimals).text
                     : column->title);
}

static void add_titles(const struct sheet *sheet)
{
    struct phrase title = phrase_format("%s", sheet->by);

    for (char *letter = title.text; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    add_cell(sheet->page, TONE_FAINT, -sheet->name_width, title.text);
    if (sheet->each_work) {
        add_cell(sheet->page, TONE_FAINT, -sheet->user_width, "USER");
        add_cell(sheet->page, TONE_FAINT, -sheet->gpus_width, "GPUS");
    }
    add_figures(sheet, NULL, TONE_FAINT);
    page_cell(sheet->page, TONE_FAINT, 0, sheet->each_work ? "ENDED" : "ENERGY BY");
    page_end_line(sheet->page);
}

/* Rounded down, so that only all of it is 100%. */
static struct phrase method_of(const json_t *row)
{
    const char *method = json_get_text(row, "energy_method");

    if (!*method || !json_is_number(json_object_get(row, "energy_coverage")))
        return phrase_format("%s", *method ? method : "-");
    return phrase_format("%s %.4g%%", method,
                         floor(number_of(row, "energy_coverage") * 1000 + 1e-6) / 10);
}

static struct phrase end_of(const json_t *row)
{
    const char *last = json_get_text(row, "last");

    if (!text_equal(json_get_text(row, "kind"), "work") ||
        strlen(last) < sizeof("2026-12-25T02:57"))
        return (struct phrase){""};
    if (json_is_true(json_object_get(row, "running")))
        return (struct phrase){"running"};
    return phrase_format("%.5s %.5s", last + strlen("2026-"), last + strlen("2026-12-25T"));
}

static void add_row(const struct sheet *sheet, const json_t *row, enum tone tone)
{
    add_cell(sheet->page, tone, -sheet->name_width, name_of(sheet, row).text);
    if (sheet->each_work) {
        add_cell(sheet->page, tone, -sheet->user_width, user_of(row).text);
        add_cell(sheet->page, tone, -sheet->gpus_width, gpus_of(row).text);
    }
    add_figures(sheet, row, tone);
    add_cell(sheet->page, tone, 0, (sheet->each_work ? end_of(row) : method_of(row)).text);
    if (json_is_true(json_object_get(row, "estimated")))
        page_cell(sheet->page, TONE_WARNING, 0, "estimated");
    page_end_line(sheet->page);
}

static void add_notes(struct page *page, const json_t *bill)
{
    const json_t *total = json_object_get(bill, "total");
    AUTO_BUFFER struct buffer notes = {0};

    if (*json_get_text(total, "energy_method"))
        buffer_printf(&notes, "Energy is that of the GPU boards alone (method and coverage: %s).",
                      method_of(total).text);
    else
        buffer_add(&notes, "These GPUs report neither energy nor power.");
    if (number_of(total, "shared_gpu_hours") > 0)
        buffer_add(&notes,
                   " A shared GPU's time is split evenly, and its load and energy by each sharer's "
                   "utilisation where the driver tells it: those rows are estimated.");
    if (number_of(bill, "unwatched_gpu_hours") >= 0.005)
        buffer_printf(&notes, " Another %.2f GPU-hours passed while no agent watched.",
                      number_of(bill, "unwatched_gpu_hours"));
    page_end_line(page);
    page_wrap(page, TONE_FAINT, 0, notes.data);
}

static void add_table(struct page *page, const json_t *bill)
{
    const json_t *total = json_object_get(bill, "total"), *rows = json_object_get(bill, "rows"),
                 *row;
    const char *by = json_get_text(bill, "by");
    double hours = number_of(total, "gpu_hours");
    struct sheet sheet = {page,
                          by,
                          text_equal(by, "work"),
                          NAME_WIDTH_MIN,
                          strlen("USER"),
                          strlen("GPUS"),
                          .decimals = hours < 10     ? 3
                                      : hours < 100  ? 2
                                      : hours < 1000 ? 1
                                                     : 0};
    size_t i;

    json_array_foreach(rows, i, row) {
        sheet.name_width = MAX(sheet.name_width, (int)strlen(name_of(&sheet, row).text));
        sheet.user_width = MAX(sheet.user_width, (int)strlen(user_of(row).text));
        sheet.gpus_width = MAX(sheet.gpus_width, (int)strlen(gpus_of(row).text));
    }
    add_titles(&sheet);
    json_array_foreach(rows, i, row)
        add_row(&sheet, row, TONE_PLAIN);
    add_row(&sheet, total, TONE_STRONG);
    add_notes(page, bill);
}

void report_bill(struct page *page, const json_t *bill)
{
    const json_t *total = json_object_get(bill, "total");
    bool empty = json_array_size(json_object_get(bill, "rows")) == 0;
    AUTO_BUFFER struct buffer title = {0};

    buffer_printf(&title, "%s on %s from %s to %s", empty ? "Nothing was counted" : "GPU use",
                  json_get_text(bill, "node"),
                  empty ? json_get_text(bill, "since") : json_get_text(total, "first"),
                  empty ? json_get_text(bill, "until") : json_get_text(total, "last"));
    page_wrap(page, TONE_STRONG, 0, title.data);
    if (!empty) {
        page_end_line(page);
        add_table(page, bill);
    }
    if (!json_is_true(json_object_get(bill, "counting")))
        page_wrap(page, TONE_WARNING, 0,
                  "Use is counted only while gpukeeld runs, and it does not run now.");
    else if (!json_is_true(json_object_get(bill, "stored")))
        page_wrap(page, TONE_WARNING, 0,
                  "The agent has no store, so these figures will be lost when it stops.");
}

/* A spreadsheet runs a cell that starts with one of these, even after spaces and in quotes. */
static void add_csv_text(struct buffer *out, const char *text)
{
    AUTO_BUFFER struct buffer escaped = {0};
    const char *start = text + strspn(text, " ");

    buffer_add_escaped(&escaped, text);
    buffer_add(out, *start && strchr("=+-@", *start) ? "\"'" : "\"");
    for (const char *letter = buffer_text(&escaped); *letter; letter++)
        buffer_add_bytes(out, *letter == '"' ? "\"\"" : letter, *letter == '"' ? 2 : 1);
    buffer_add(out, "\"");
}

static void add_csv_cell(struct buffer *out, const json_t *value)
{
    const json_t *element;
    size_t i;

    if (json_is_string(value))
        add_csv_text(out, json_string_value(value));
    else if (json_is_number(value))
        buffer_printf(out, "%.*f", json_is_real(value) ? 6 : 0, json_number_value(value));
    else if (json_is_boolean(value))
        buffer_add(out, json_is_true(value) ? "true" : "false");
    json_array_foreach(value, i, element)
        buffer_printf(out, "%s%d", i ? " " : "", (int)json_integer_value(element));
}

void report_bill_csv(struct buffer *out, const json_t *bill)
{
    static const char *const keys[] = {"kind",
                                       "user",
                                       "uid",
                                       "account",
                                       "job",
                                       "pod",
                                       "pod_name",
                                       "container",
                                       "program",
                                       "gpus",
                                       "uuid",
                                       "first",
                                       "last",
                                       "running",
                                       "gpu_hours",
                                       "busy_gpu_hours",
                                       "energy_kwh",
                                       "energy_method",
                                       "energy_coverage",
                                       "estimated",
                                       "shared_gpu_hours",
                                       "peak_memory_bytes",
                                       "throttled_gpu_hours",
                                       "power_capped_gpu_hours",
                                       "xids"};
    const json_t *row;
    size_t i;

    buffer_add(out, "node");
    FOR_EACH(key, keys)
        buffer_printf(out, ",%s", *key);
    buffer_add(out, "\r\n");
    json_array_foreach(json_object_get(bill, "rows"), i, row) {
        add_csv_text(out, json_get_text(bill, "node"));
        FOR_EACH(key, keys) {
            buffer_add(out, ",");
            add_csv_cell(out, json_object_get(row, *key));
        }
        buffer_add(out, "\r\n");
    }
}
