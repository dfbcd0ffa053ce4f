#include "base/moment.h"

#include "base/clock.h"

#include <time.h>

#define DIGITS "0123456789"

/* timegm() would take 31 February for 3 March. */
static bool day_exists(const char *date)
{
    struct tm parts = {0};
    const int day = strptime(date, "%Y-%m-%d", &parts) ? parts.tm_mday : 0;

    (void)timegm(&parts);
    return parts.tm_mday == day;
}

static int parse_date(const char *typed, int64_t *ret_wall_ms)
{
    static const char *const endings[] = {"", "Z", ":00Z", "T00:00:00Z"};
    const bool compact = strspn(typed, DIGITS) == strlen("20261225");

    FOR_EACH(ending, endings) {
        struct phrase whole =
            compact ? phrase_format("%.4s-%.2s-%s%s", typed, typed + 4, typed + 6, *ending)
                    : phrase_format("%s%s", typed, *ending);
        char *space = strchr(whole.text, ' ');

        if (space)
            *space = 'T';
        if (time_parse(whole.text, ret_wall_ms) == 0)
            return day_exists(whole.text) ? 0 : -EDOM;
    }
    return -EINVAL;
}

/* A bare number could as well be a year, a month or a time of day. */
static bool is_age(const char *typed, int64_t *ret_ms)
{
    return duration_parse(typed + (*typed == '-'), ret_ms) == 0 &&
           (*ret_ms == 0 || strpbrk(typed, "smhdwSMHDW"));
}

int moment_parse(const char *typed, int64_t now_ms, int64_t *ret_wall_ms, struct error *err)
{
    const int64_t seconds_min = 1000000000, seconds_max = 100 * seconds_min;
    int64_t number = 0, wall_ms;
    int r;

    if (text_to_integer(typed, 10, &number) == 0 && number >= seconds_min && number < seconds_max)
        wall_ms = number * SECOND_MS;
    else if (text_equal(typed, "now"))
        wall_ms = now_ms;
    else if (is_age(typed, &number))
        wall_ms = now_ms - number;
    else if ((r = parse_date(typed, &wall_ms)) == -EDOM)
        return error_set(err, -EINVAL, "%s names a day that its month does not have", typed);
    else if (r < 0)
        return error_set(err, -EINVAL,
                         "\"%s\" is neither a duration such as 90m or 7d, nor a time such as "
                         "2026-12-25T02:57",
                         typed);
    if (wall_ms < 0)
        return error_set(err, -ERANGE, "%s is before 1970", typed);
    *ret_wall_ms = wall_ms;
    return 0;
}
