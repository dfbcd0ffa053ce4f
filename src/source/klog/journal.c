#include "source/klog/journal.h"

#include "base/memory.h"
#include "source/klog/scan.h"
#include "source/klog/wrapper.h"

#define FIELDS_MAX 128
#define FIELD_INDENT "    "
#define MESSAGE_INDENT FIELD_INDENT "        " /* lines up with what follows "MESSAGE=" */

static bool scan_key(const char **cursor, struct phrase *ret_key)
{
    size_t length = strspn(*cursor, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");

    SPAN_COPY(ret_key->text, *cursor, *cursor + length);
    *cursor += length;
    return length > 0;
}

/* Takes over `value`. */
static void put_field(struct journal_entry *entry, const char *key, json_t *value)
{
    if (value && json_object_size(entry->fields) < FIELDS_MAX)
        json_put(entry->fields, key, value);
    else
        json_decref(value);
}

/* "KEY" : VALUE, */
static bool add_member(struct journal_entry *entry, const char *line)
{
    struct phrase key;

    scan_spaces(&line);
    if (scan_text(&line, "\"") && scan_key(&line, &key) && scan_text(&line, "\" : ")) {
        put_field(entry, key.text,
                  json_loads(line, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL));
        return true;
    }
    /* The rest of a value that is an array of bytes. */
    return json_object_size(entry->fields) > 0 && (scan_is_digit(*line) || *line == ']');
}

/* A program chooses its message, so no line of that is ever taken for a field. */
static bool add_verbose(struct journal_entry *entry, const char *line)
{
    struct phrase key;

    if (scan_text(&line, MESSAGE_INDENT)) {
        AUTO_FREE char *longer = xasprintf("%s\n%s", json_get_text(entry->fields, "MESSAGE"), line);
        if (entry->in_message && strlen(longer) < LOG_LINE_MAX)
            put_field(entry, "MESSAGE", json_string(longer));
        return true;
    }
    if (!scan_text(&line, FIELD_INDENT))
        return false;
    bool is_field = scan_key(&line, &key) && scan_text(&line, "=");
    entry->in_message = is_field && text_equal(key.text, "MESSAGE");
    if (is_field)
        put_field(entry, key.text, json_string(line));
    return true;
}

bool journal_entry_add(struct journal_entry *entry, const char *line)
{
    return entry->fields && (entry->verbose ? add_verbose(entry, line) : add_member(entry, line));
}

/* "Fri 2026-12-25 10:00:00.123456 UTC [s=…;i=…;b=BOOT;m=…;t=MICROSECONDS;x=…]" */
static json_t *read_verbose_heading(const char *line)
{
    const char *cursor = strstr(line, " [s="), *rest = line;
    const char *boot = cursor ? strstr(cursor, ";b=") : NULL;
    const char *time = cursor ? strstr(cursor, ";t=") : NULL;
    struct log_time stamp = {0};

    /* Only the zone stands between them, so that no message can pass for a heading. */
    if (!boot || !time || !stamp_scan_calendar(&rest, &stamp) || rest > cursor ||
        (rest < cursor && strchr(rest + 1, ' ') != cursor))
        return NULL;

    json_t *fields = json_object();
    boot += strlen(";b=");
    json_put(fields, "_BOOT_ID", json_stringn(boot, strspn(boot, "0123456789abcdef")));
    json_put(fields, "__REALTIME_TIMESTAMP",
             json_sprintf("%llu", strtoull(time + strlen(";t="), NULL, 16)));
    return fields;
}

bool journal_entry_start(struct journal_entry *entry, const char *line)
{
    bool pretty = text_equal(line, "{");

    *entry = (struct journal_entry){pretty ? json_object() : read_verbose_heading(line), !pretty};
    return entry->fields != NULL;
}

json_t *journal_entry_take(struct journal_entry *entry)
{
    return TAKE(entry->fields);
}
