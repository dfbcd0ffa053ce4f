#include "config/value.h"

#include "base/buffer.h"
#include "base/clock.h"

int value_choose(const char *what, const char *typed, const char *const names[], size_t count,
                 struct error *err)
{
    AUTO_BUFFER struct buffer valid = {0};
    struct suggestion suggestion = {.typed = typed};

    int found = text_find(typed, names, count);
    if (found >= 0)
        return found;

    FOR_EACH_OF(name, names, count) {
        if (!*name)
            continue;
        suggestion_offer(&suggestion, *name);
        buffer_separate(&valid, ", ");
        buffer_add(&valid, *name);
    }
    if (suggestion.best)
        return error_set(err, -EINVAL, "unknown %s \"%s\"; did you mean %s? Valid: %s", what, typed,
                         suggestion.best, buffer_text(&valid));
    return error_set(err, -EINVAL, "unknown %s \"%s\". Valid: %s", what, typed,
                     buffer_text(&valid));
}

int value_switch(const char *typed, bool *ret_on, struct error *err)
{
    static const char *const pairs[] = {"off",  "on",       "no",      "yes", "false",
                                        "true", "disabled", "enabled", "0",   "1"};

    int found = text_find(typed, pairs, ARRAY_LEN(pairs));
    if (found < 0)
        return error_set(err, -EINVAL, "\"%s\" is neither on nor off", typed);
    *ret_on = found % 2;
    return 0;
}

int value_duration(const char *typed, int64_t least_ms, int64_t most_ms, int64_t *ret_ms,
                   struct error *err)
{
    int64_t ms;

    if (duration_parse(typed, &ms) < 0)
        return error_set(err, -EINVAL,
                         "\"%s\" is not a duration such as 500ms, 90s, 30m, 12h or 7d", typed);
    if (ms < least_ms || ms > most_ms)
        return error_set(err, -ERANGE, "%s is not between %s and %s", typed,
                         duration_text(least_ms).text, duration_text(most_ms).text);
    *ret_ms = ms;
    return 0;
}

static int parse_date(const char *typed, int64_t *ret_wall_ms)
{
    static const char *const endings[] = {"", "Z", ":00Z", "T00:00:00Z"};

    FOR_EACH(ending, endings) {
        struct phrase whole = phrase_format("%s%s", typed, *ending);
        char *space = strchr(whole.text, ' ');

        if (space)
            *space = 'T';
        if (time_parse(whole.text, ret_wall_ms) == 0)
            return 0;
    }
    return -EINVAL;
}

int value_moment(const char *typed, int64_t now_ms, int64_t *ret_wall_ms, struct error *err)
{
    const int64_t seconds_min = 1000000000, seconds_max = 100 * seconds_min;
    int64_t number = 0, wall_ms;

    if (text_to_integer(typed, 10, &number) == 0 && number >= seconds_min && number < seconds_max)
        wall_ms = number * SECOND_MS;
    else if (text_equal(typed, "now"))
        wall_ms = now_ms;
    else if (duration_parse(typed + (*typed == '-'), &number) == 0)
        wall_ms = now_ms - number;
    else if (parse_date(typed, &wall_ms) < 0)
        return error_set(err, -EINVAL,
                         "\"%s\" is neither a duration such as 90m or 7d, nor a time such as "
                         "2026-12-25T02:57",
                         typed);
    if (wall_ms < 0)
        return error_set(err, -ERANGE, "%s is before 1970", typed);
    *ret_wall_ms = wall_ms;
    return 0;
}

int value_size(const char *typed, int64_t *ret_bytes, struct error *err)
{
    static const char *const units[] = {"MB", "GB", "M", "G", "MiB", "GiB"};
    static const double bytes[] = {1e6, 1e9, 1e6, 1e9, 0x1p20, 0x1p30};
    char *rest;
    double number = strtod(typed, &rest);
    int unit =
        text_equal(typed, "0") ? 0 : text_find(rest + strspn(rest, " "), units, ARRAY_LEN(units));

    if (rest == typed || unit < 0 || !(number >= 0 && number <= 1e6))
        return error_set(err, -EINVAL, "\"%s\" is not a size such as 512MB or 2GB", typed);
    *ret_bytes = (int64_t)(number * bytes[unit]);
    return 0;
}
