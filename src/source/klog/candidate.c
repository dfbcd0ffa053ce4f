/* Skip the lines of a large log that cannot matter, sixteen bytes at a time. */
#include "source/klog/text.h"

/* Every line that the reader acts on holds one of these. The search looks for a marker's first and
 * fourth bytes, so each starts where that pair is rare in a syslog. */
#define MARKERS(X)       \
    X("NVRM")            \
    X("Xid (")           \
    X("AER:")            \
    X("Ie Bus Error")    \
    X("[10de:")          \
    X("vidia: probe of") \
    X("vidia failed")    \
    X("gfault at ")      \
    X("ps: ")            \
    X("x version ")      \
    X("-- Boot ")        \
    X("-- Reboot ")      \
    X("l -b -")          \
    X("/var/log/")       \
    X("E\":[")

#define PAIR_DISTANCE 3

typedef signed char bytes __attribute__((vector_size(16)));
typedef uint64_t words __attribute__((vector_size(16)));

static bytes load(const char *at)
{
    bytes loaded;

    memcpy(&loaded, at, sizeof(loaded));
    return loaded;
}

/* Nonzero at each byte where a marker may start. */
static bytes suspects(const char *at)
{
    const bytes first = load(at), fourth = load(at + PAIR_DISTANCE);
    bytes found = {0};

#define COMPARE(marker) \
    found |= (first == (signed char)(marker)[0]) & (fourth == (signed char)(marker)[PAIR_DISTANCE]);
    MARKERS(COMPARE)
#undef COMPARE
    return found;
}

static bool marker_at(const char *at, const char *end)
{
#define TRY(marker)                                                                      \
    if ((size_t)(end - at) >= strlen(marker) && memcmp(at, marker, strlen(marker)) == 0) \
        return true;
    MARKERS(TRY)
#undef TRY
    return false;
}

static const char *find_marker(const char *at, const char *end)
{
    for (; (size_t)(end - at) >= sizeof(bytes) + PAIR_DISTANCE; at += sizeof(bytes)) {
        const bytes found = suspects(at);

        if (!(((words)found)[0] | ((words)found)[1]))
            continue;
        for (size_t i = 0; i < sizeof(bytes); i++)
            if (found[i] && marker_at(at + i, end))
                return at + i;
    }
    while (at < end && !marker_at(at, end))
        at++;
    return at;
}

static const char *line_start(const char *start, const char *at)
{
    const char *newline = memrchr(start, '\n', (size_t)(at - start));

    return newline ? newline + 1 : start;
}

/* dmesg --json puts the priority and the time on the lines above the message. */
static const char *record_start(const char *start, const char *line, const char *marker)
{
    static const char key[] = "\"msg\":";
    const char *text = line;

    while (text < marker && *text == ' ')
        text++;
    if ((size_t)(marker - text) < strlen(key) || memcmp(text, key, strlen(key)) != 0)
        return line;
    for (int above = 0; above < 3 && line > start; above++)
        line = line_start(start, line - 1);
    return line;
}

const char *klog_text_next_candidate(const char *start, const char *end)
{
    const char *marker = find_marker(start, end);

    return marker == end ? end : record_start(start, line_start(start, marker), marker);
}
