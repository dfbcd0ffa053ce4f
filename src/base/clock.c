#include "base/clock.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>
#include <time.h>

#define DURATION_MAX_MS (36500 * DAY_MS)

static int64_t read_ns(clockid_t clock)
{
    struct timespec now = {0};

    (void)clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t clock_steady_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

int64_t clock_steady_ms(void)
{
    return clock_steady_ns() / 1000000;
}

struct instant clock_now(void)
{
    return (struct instant){clock_steady_ms(), read_ns(CLOCK_REALTIME) / 1000000};
}

struct phrase time_text(int64_t wall_ms)
{
    struct phrase phrase = {""};
    time_t seconds = wall_ms / SECOND_MS;
    struct tm parts;

    if (gmtime_r(&seconds, &parts))
        (void)strftime(phrase.text, sizeof(phrase.text), "%Y-%m-%dT%H:%M:%SZ", &parts);
    return phrase;
}

int time_parse(const char *text, int64_t *ret_wall_ms)
{
    struct tm parts = {0}, zone = {0};
    int64_t fraction_ms = 0;

    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest)
        return -EINVAL;
    if (*rest == '.' || *rest == ',') {
        rest++;
        for (int64_t unit = 100; isdigit((unsigned char)*rest); unit /= 10)
            fraction_ms += (*rest++ - '0') * unit;
    }
    rest = strptime(rest, "%z", &zone);
    if (!rest || *rest)
        return -EINVAL;
    *ret_wall_ms = (timegm(&parts) - zone.tm_gmtoff) * SECOND_MS + fraction_ms;
    return 0;
}

struct phrase duration_text(int64_t ms)
{
    if (ms < SECOND_MS && ms != 0)
        return phrase_format("%" PRId64 " ms", ms);
    if (ms < 2 * MINUTE_MS)
        return phrase_format("%" PRId64 " s", (ms + SECOND_MS / 2) / SECOND_MS);
    if (ms < 2 * HOUR_MS)
        return phrase_format("%" PRId64 " min", (ms + MINUTE_MS / 2) / MINUTE_MS);
    if (ms < 2 * DAY_MS)
        return phrase_format("%" PRId64 " h", (ms + HOUR_MS / 2) / HOUR_MS);
    return phrase_format("%" PRId64 " days", (ms + DAY_MS / 2) / DAY_MS);
}

/* The length of a unit, or 0. Any start of its name will do, and "m" is minutes. */
static int64_t unit_ms(const char *word, size_t length)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {
        {"seconds", SECOND_MS}, {"secs", SECOND_MS}, {"minutes", MINUTE_MS},
        {"mins", MINUTE_MS},    {"ms", 1},           {"hours", HOUR_MS},
        {"hrs", HOUR_MS},       {"days", DAY_MS},    {"weeks", 7 * DAY_MS},
    };

    FOR_EACH(unit, units)
        if (strncasecmp(word, unit->name, length) == 0)
            return unit->ms;
    return 0;
}

int duration_parse(const char *text, int64_t *ret_ms)
{
    double total_ms = 0;

    do {
        char *word;
        double amount = strtod(text, &word);
        if (word == text || !(amount >= 0))
            return -EINVAL;
        word += strspn(word, " ");

        size_t length = 0;
        while (isalpha((unsigned char)word[length]))
            length++;
        int64_t ms = unit_ms(word, length);
        text = word + length + strspn(word + length, " ");
        if (ms == 0 || (length == 0 && (*text || total_ms > 0)))
            return -EINVAL;
        total_ms += amount * (double)ms;
    } while (*text);

    if (total_ms > (double)DURATION_MAX_MS)
        return -ERANGE;
    *ret_ms = (int64_t)(total_ms + 0.5);
    return 0;
}
