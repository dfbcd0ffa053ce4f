#include "source/saved/value.h"

#include <ctype.h>
#include <strings.h>
#include <time.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static size_t digit_count(const char *text)
{
    size_t count = 0;

    while (is_digit(text[count]))
        count++;
    return count;
}

enum reading_state value_absence(const char *text)
{
    static const struct {
        const char *start;
        enum reading_state state;
    } excuses[] = {
        {"N/A", READING_UNSUPPORTED},
        {"#N/A", READING_UNSUPPORTED},
        {"Not Supported", READING_UNSUPPORTED},
        {"Not Available", READING_UNSUPPORTED},
        {"Not Found", READING_UNSUPPORTED},
        {"Function Not Found", READING_UNSUPPORTED},
        {"Invalid Argument", READING_UNSUPPORTED},
        {"Requested functionality", READING_UNSUPPORTED},
        {"Deprecated", READING_UNSUPPORTED},
        {"Insufficient Permission", READING_DENIED},
        {"GPU access blocked", READING_DENIED},
        {"Unknown Error", READING_FAILED},
        {"ERR!", READING_FAILED},
        {"Timeout", READING_FAILED},
        {"Corrupted infoROM", READING_FAILED},
        {"System is not in ready state", READING_FAILED},
        {"GPU requires reset", READING_NEEDS_RESET},
        {"GPU is lost", READING_LOST},
    };

    if (is_digit(*text))
        return READING_VALID;
    if (text_equal(text, "-"))
        return READING_UNSUPPORTED;
    text += *text == '[';
    FOR_EACH(excuse, excuses)
        if (strncasecmp(text, excuse->start, strlen(excuse->start)) == 0)
            return excuse->state;
    return READING_VALID;
}

/* nvidia-smi prints at most two decimals, so three digits after a mark are thousands. */
static bool starts_group(const char *text)
{
    return *text && strchr(",. '", *text) && digit_count(text + 1) == 3;
}

const char *value_number(const char *text, double *ret_number)
{
    double sign = *text == '-' ? -1 : 1, digits = 0, divisor = 1;

    text += *text == '-' || *text == '+';
    if (!is_digit(*text))
        return NULL;
    for (; is_digit(*text) || (digits > 0 && starts_group(text)); text++)
        if (is_digit(*text))
            digits = digits * 10 + (*text - '0');
    if ((*text == '.' || *text == ',') && is_digit(text[1])) {
        for (text++; is_digit(*text); text++) {
            digits = digits * 10 + (*text - '0');
            divisor *= 10;
        }
    }
    *ret_number = sign * digits / divisor;
    while (*text == ' ')
        text++;
    return text;
}

int value_index(const char *text)
{
    double number;
    const char *unit = value_number(text, &number);

    if (!unit || *unit || !(number >= 0 && number <= INT32_MAX) || number != (int)number)
        return -1;
    return (int)number;
}

static int64_t fraction_ms(const char *text)
{
    int64_t ms = 0;

    if (*text == '.' || *text == ',')
        for (int64_t unit = 100; is_digit(*++text); unit /= 10)
            ms += (*text - '0') * unit;
    return ms;
}

static int64_t time_of_day(const char *text)
{
    struct tm parts = {0};
    const char *start = strchr(text, ':'), *rest;

    while (start && start > text && is_digit(start[-1]))
        start--;
    if (!start || !(rest = strptime(start, "%T", &parts)))
        return 0;
    if (strcasestr(rest, "AM") || strcasestr(rest, "PM"))
        parts.tm_hour = parts.tm_hour % 12 + (strcasestr(rest, "PM") ? 12 : 0);
    return MAX(1, parts.tm_hour * HOUR_MS + parts.tm_min * MINUTE_MS + parts.tm_sec * SECOND_MS +
                      fraction_ms(rest));
}

int64_t value_time(const char *text)
{
    static const char *const layouts[] = {
        "%Y/%m/%d %T", "%Y%m%d %T",      "%Y-%m-%d %T",       "%Y-%m-%dT%T",
        "%d.%m.%Y %T", "%a %b %d %T %Y", "%a %b %d %T %Z %Y", "%b %d %Y %T",
    };
    int64_t zoned_ms;

    if (strchr(text, 'T') && time_parse(text, &zoned_ms) == 0)
        return MAX(zoned_ms, 0);
    FOR_EACH(layout, layouts) {
        struct tm parts = {0};
        const char *rest = strptime(text, *layout, &parts);
        if (rest && parts.tm_year >= 100 && !strchr(rest, 'M'))
            return timegm(&parts) * SECOND_MS + fraction_ms(rest);
    }
    return time_of_day(text);
}

int64_t value_date_line(const char *text)
{
    bool fits =
        strlen(text) <= strlen("Fri Jun 11 19:27:00 CEST 2021") && isupper((unsigned char)*text);
    int64_t time_ms = fits && strchr(text, ':') ? value_time(text) : 0;

    return time_ms > DAY_MS ? time_ms : 0;
}
