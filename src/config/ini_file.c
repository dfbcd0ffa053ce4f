#include "config/ini_file.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>

#define LINE_BYTES_MAX 4096
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/* Copy a line without its indent and comment. No-break spaces come with text that is pasted from a
 * wiki. */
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

/* Only a single pair, since a command may both start and end with a quoted word. */
static char *unquote(char *value)
{
    size_t length = strlen(value);

    if (length < 2 || !strchr("\"'", value[0]) || strchr(value + 1, value[0]) != value + length - 1)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static char *plain_key(char *key)
{
    for (char *c = key; *c; c++)
        *c = (char)(*c == '_' || *c == ' ' ? '-' : tolower((unsigned char)*c));
    return key;
}

struct reader {
    ini_entry_fn *on_entry;
    void *context;
    char section[LINE_BYTES_MAX + 1];
};

static int take_line(struct reader *reader, const char *start, const char *end, const char *origin,
                     struct error *err)
{
    char copy[LINE_BYTES_MAX + 1];

    if (!copy_line(start, end, copy))
        return error_set(err, -E2BIG, "the line is longer than %d bytes", LINE_BYTES_MAX);
    char *line = text_trim(copy);
    if (!*line)
        return 0;

    char *mark = strpbrk(line, *line == '[' ? "]" : "=:");
    if (!mark)
        return error_set(err, -EINVAL, "expected [section] or key = value");
    *mark = '\0';
    if (*line == '[') {
        TEXT_COPY(reader->section, text_trim(line + 1));
        return 0;
    }
    const struct ini_entry entry = {reader->section, plain_key(text_trim(line)),
                                    unquote(text_trim(mark + 1)), origin};
    return reader->on_entry(reader->context, &entry, err);
}

int ini_file_parse(const char *name, const char *text, ini_entry_fn *on_entry, void *context,
                   struct error *err)
{
    struct reader reader = {on_entry, context};

    text = text_after(text, BYTE_ORDER_MARK) ?: text;
    for (int number = 1; *text; number++) {
        AUTO_FREE char *origin = xasprintf("%s:%d", name, number);
        const char *end = text + strcspn(text, "\r\n");

        int r = take_line(&reader, text, end, origin, err);
        if (r < 0)
            return error_wrap(err, r, "%s", origin);
        text = end + (text_after(end, "\r\n") ? 2 : *end != '\0');
    }
    return 0;
}

const char *ini_section_name(const char *section, const char *kind)
{
    if (strncasecmp(section, kind, strlen(kind)) != 0)
        return NULL;

    const char *rest = section + strlen(kind);
    size_t blanks = strspn(rest, " \t");
    return blanks > 0 || !*rest ? rest + blanks : NULL;
}
