#include "config/ini_file.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <ini.h>

struct reader {
    const char *name;
    const char *next;
    int line;
    ini_entry_fn *on_entry;
    void *context;
    int result;
    struct error *err;
};

/* inih takes an indented line as more of the value above, and only ";" as a trailing comment. */
static char *read_line(char *line, int size, void *stream)
{
    struct reader *reader = stream;

    if (!*reader->next || reader->result < 0)
        return NULL;
    const char *start = reader->next + strspn(reader->next, " \t");
    size_t length = strcspn(start, "\r\n");
    reader->next =
        start + length + (text_after(start + length, "\r\n") ? 2 : start[length] != '\0');
    reader->line++;

    for (size_t i = 0; i < length; i++)
        if ((start[i] == '#' || start[i] == ';') &&
            (i == 0 || isblank((unsigned char)start[i - 1])))
            length = i;
    if (length + 3 > (size_t)size) {
        reader->result =
            error_set(reader->err, -E2BIG, "%s:%d: the line is longer than %d characters",
                      reader->name, reader->line, size - 3);
        return NULL;
    }
    text_format(line, (size_t)size, "%.*s\n", (int)length, start);
    return line;
}

static char *unquote(char *value)
{
    size_t length = strlen(value);

    if (length < 2 || !strchr("\"'", value[0]) || value[length - 1] != value[0])
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static int take_entry(void *user, const char *section, const char *key, const char *value)
{
    struct reader *reader = user;
    AUTO_FREE char *origin = xasprintf("%s:%d", reader->name, reader->line);
    AUTO_FREE char *plain_section = xstrdup(section);
    AUTO_FREE char *plain_key = xstrdup(key);
    AUTO_FREE char *plain_value = xstrdup(value ? value : "");

    for (char *c = plain_key; *c; c++)
        *c = (char)(*c == '_' || *c == ' ' ? '-' : tolower((unsigned char)*c));

    struct ini_entry entry = {text_trim(plain_section), plain_key, unquote(plain_value), origin};
    reader->result = reader->on_entry(reader->context, &entry, reader->err);
    if (reader->result < 0)
        error_prefix(reader->err, "%s", origin);
    return true;
}

int ini_file_parse(const char *name, const char *text, ini_entry_fn *on_entry, void *context,
                   struct error *err)
{
    const char *after_mark = text_after(text, "\xef\xbb\xbf");
    struct reader reader = {name, after_mark ? after_mark : text, 0, on_entry, context, 0, err};

    int bad_line = ini_parse_stream(read_line, &reader, take_entry, &reader);
    if (bad_line != 0)
        return error_set(err, -EINVAL, "%s:%d: expected [section] or key = value", name, bad_line);
    return reader.result;
}
