#include "config/ini_file.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <ini.h>

#define LINE_BYTES_MAX 4096
#define NO_BREAK_SPACE "\xc2\xa0"

struct reader {
    const char *name;
    const char *next;
    ini_entry_fn *on_entry;
    void *context;
    struct error *err;

    char line[LINE_BYTES_MAX + 1];
    int number;
    int result;
};

/* Copy a line without its comment. inih would take an indented one as more of the value above, and
 * only ";" as a trailing comment. No-break spaces come with text that is pasted from a wiki. */
static bool copy_line(const char *start, const char *end, char line[LINE_BYTES_MAX + 1])
{
    size_t length = 0;

    for (const char *c = start; c < end; c++) {
        const bool no_break = text_after(c, NO_BREAK_SPACE);

        if ((*c == '#' || *c == ';') && (length == 0 || line[length - 1] == ' '))
            break;
        if (length == LINE_BYTES_MAX)
            return false;
        if (!no_break && !isblank((unsigned char)*c))
            line[length++] = *c;
        else if (length > 0)
            line[length++] = ' ';
        c += no_break;
    }
    line[length] = '\0';
    return true;
}

/* inih has room for 200 bytes, which is too little for a list of UUIDs. It gets the line's start,
 * and the value is taken from our own copy. */
static char *read_line(char *start_of_line, int size, void *stream)
{
    struct reader *reader = stream;
    const char *start = reader->next, *end = start + strcspn(start, "\r\n");

    if (!*start || reader->result < 0)
        return NULL;
    reader->next = end + (text_after(end, "\r\n") ? 2 : *end != '\0');
    reader->number++;
    if (!copy_line(start, end, reader->line)) {
        reader->result = error_set(reader->err, -E2BIG, "%s:%d: the line is longer than %d bytes",
                                   reader->name, reader->number, LINE_BYTES_MAX);
        return NULL;
    }
    text_format(start_of_line, (size_t)size, "%.*s\n", size - 3, reader->line);
    return start_of_line;
}

/* Only a single pair, since a command may both start and end with a quoted word. */
static char *unquote(char *value)
{
    size_t length = strlen(value);

    if (length < 2 || !strchr("\"'", value[0]) || strchr(value + 1, value[0]) != value + length - 1)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static int take_entry(void *user, const char *section, const char *key, const char *cut_value)
{
    struct reader *reader = user;
    AUTO_FREE char *origin = xasprintf("%s:%d", reader->name, reader->number);
    AUTO_FREE char *plain_section = xstrdup(section);
    AUTO_FREE char *plain_key = xstrdup(key);
    char *value = reader->line + strcspn(reader->line, "=:");

    value = unquote(text_trim(value + (*value != '\0')));
    for (char *c = plain_key; *c; c++)
        *c = (char)(*c == '_' || *c == ' ' ? '-' : tolower((unsigned char)*c));

    struct ini_entry entry = {text_trim(plain_section), plain_key, value, origin};
    reader->result = reader->on_entry(reader->context, &entry, reader->err);
    if (reader->result < 0)
        error_prefix(reader->err, "%s", origin);
    return true;
}

int ini_file_parse(const char *name, const char *text, ini_entry_fn *on_entry, void *context,
                   struct error *err)
{
    const char *after_mark = text_after(text, "\xef\xbb\xbf");
    struct reader reader = {name, after_mark ?: text, on_entry, context, err};

    int bad_line = ini_parse_stream(read_line, &reader, take_entry, &reader);
    if (bad_line != 0)
        return error_set(err, -EINVAL, "%s:%d: expected [section] or key = value", name, bad_line);
    return reader.result;
}

const char *ini_section_name(const char *section, const char *kind)
{
    if (strncasecmp(section, kind, strlen(kind)) != 0)
        return NULL;

    const char *rest = section + strlen(kind);
    size_t blanks = strspn(rest, " \t");
    return blanks > 0 || !*rest ? rest + blanks : NULL;
}
