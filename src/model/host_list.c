#include "model/host_list.h"

#include "base/hostlist.h"
#include "base/text.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#define DIGITS "0123456789"
#define DIGITS_MAX 9

int host_list_check(const char *list, struct error *err)
{
    for (const char *c = list; (c = strpbrk(c, "[]")); c++) {
        struct host_range range = {0};
        bool sound = *c == '[';

        while (sound && *c != ']')
            sound = hostlist_take_range(&c, &range);
        if (!sound)
            return error_set(err, -EINVAL,
                             "brackets must hold rising ranges of numbers, as in gpu[001-128,200]");
    }
    return 0;
}

static bool brackets_hold(const char *brackets, const char *digits, int length)
{
    const long number = strtol(phrase_format("%.*s", length, digits).text, NULL, 10);
    struct host_range range = {0};

    while (*brackets != ']' && hostlist_take_range(&brackets, &range))
        if (range.first <= number && number <= range.last &&
            (int)strlen(phrase_format("%0*ld", range.width, number).text) == length)
            return true;
    return false;
}

static bool ends_pattern(char c)
{
    return !c || strchr(HOSTLIST_SEPARATORS, c);
}

/* What follows one character of a pattern, or one pair of brackets. */
static const char *next_element(const char *pattern)
{
    return *pattern == '[' ? strchr(pattern, ']') + 1 : pattern + 1;
}

/* A host's name has at most 64 bytes, so the places in it that a pattern's start can reach fit a
 * small array, and no pattern takes long. */
struct reach {
    bool at[HOST_NAME_MAX + 1];
};

static struct reach advance(const struct reach *from, const char *element, const char *host)
{
    const size_t length = strnlen(host, HOST_NAME_MAX);
    struct reach to = {0};

    for (size_t i = 0; i <= length; i++) {
        if (*element == '*') {
            to.at[i] = from->at[i] || (i > 0 && to.at[i - 1]);
        } else if (from->at[i] && *element == '[') {
            for (size_t n = MIN(strspn(host + i, DIGITS), MIN(length - i, DIGITS_MAX)); n > 0; n--)
                to.at[i + n] |= brackets_hold(element, host + i, (int)n);
        } else if (from->at[i] && i < length) {
            to.at[i + 1] = *element == '?' ||
                           tolower((unsigned char)*element) == tolower((unsigned char)host[i]);
        }
    }
    return to;
}

bool host_list_has(const char *list, const char *host)
{
    const size_t whole = strnlen(host, HOST_NAME_MAX), before_domain = strcspn(host, ".");

    while (*(list += strspn(list, HOSTLIST_SEPARATORS))) {
        struct reach reach = {{true}};

        for (; !ends_pattern(*list); list = next_element(list))
            reach = advance(&reach, list, host);
        if (reach.at[whole] || reach.at[MIN(before_domain, whole)])
            return true;
    }
    return false;
}
