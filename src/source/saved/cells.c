#include "source/saved/cells.h"

#include <string.h>

char cells_separator(const char *line)
{
    for (const char *separator = ";\t,"; *separator; separator++)
        if (strchr(line, *separator))
            return *separator;
    return ' ';
}

/* Unquote one cell in place, and return where the next starts, or NULL after the last. */
static char *take_cell(char *text, char separator, const char **ret_value)
{
    bool quoted = false;

    while (*text == ' ')
        text++;
    char *start = text, *end = text;
    for (; *text && (quoted || *text != separator); text++) {
        if (*text == '"')
            quoted = !quoted;
        else if (end > start || *text != ' ')
            *end++ = *text;
    }
    char *next = *text ? text + 1 : NULL;
    while (end > start && end[-1] == ' ')
        end--;
    *end = '\0';
    *ret_value = start;
    return next;
}

void cells_split(struct cells *cells, const char *line, char separator)
{
    buffer_truncate(&cells->text, 0);
    buffer_add(&cells->text, line);
    cells->count = 0;
    for (char *next = cells->text.data; next && cells->count < CELLS_MAX; cells->count++)
        next = take_cell(next, separator, &cells->values[cells->count]);
}

void cells_free(struct cells *cells)
{
    buffer_free(&cells->text);
}
