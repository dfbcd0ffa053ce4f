#include "base/moment.h"

#include "base/clock.h"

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

int moment_parse(const char *typed, int64_t now_ms, int64_t *ret_wall_ms, struct error *err)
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
