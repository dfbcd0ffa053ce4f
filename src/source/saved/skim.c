#include "source/saved/skim.h"

#include <assert.h>
#include <string.h>

void skim_want(struct skimmer *skimmer, const char *key)
{
    assert(skimmer->key_count < SKIM_KEYS_MAX);
    skimmer->keys[skimmer->key_count++] = key;
    skimmer->lengths[(unsigned char)key[0]] |= UINT64_C(1) << strlen(key) % 64;
}

static bool is_wanted(const struct skimmer *skimmer, const char *key, size_t length)
{
    if (!(skimmer->lengths[(unsigned char)key[0]] >> length % 64 & 1))
        return false;
    FOR_EACH_OF(wanted, skimmer->keys, skimmer->key_count)
        if (**wanted == *key && strncmp(*wanted, key, length) == 0 && !(*wanted)[length])
            return true;
    return false;
}

/* Just past the closing quote. No string spans lines, so a damaged one ends with its line. */
static const char *string_end(const char *at, const char *end)
{
    for (at++; at < end && *at != '"' && *at != '\n'; at++)
        at += *at == '\\' && at + 1 < end;
    return at + (at < end && *at == '"');
}

static const char *take_string(struct skimmer *skimmer, const char *start, const char *end)
{
    const char *after = string_end(start, end), *next = after;

    if (skimmer->dropping_at)
        return after;
    while (next < end && *next == ' ')
        next++;
    if (next < end && *next == ':' && !is_wanted(skimmer, start + 1, (size_t)(after - start - 2)))
        skimmer->dropping_at = skimmer->depth;
    else
        buffer_add_bytes(&skimmer->kept, start, (size_t)(after - start));
    return after;
}

/* Returns whether the mark is dropped with the member. */
static bool follow_mark(struct skimmer *skimmer, char mark)
{
    struct buffer *kept = &skimmer->kept;
    const bool closes = mark == '}' || mark == ']', dropped = skimmer->dropping_at;
    const bool ends_member = skimmer->dropping_at == skimmer->depth && (closes || mark == ',');

    skimmer->depth += mark == '{' || mark == '[';
    skimmer->depth -= closes;
    if (!ends_member)
        return dropped;
    skimmer->dropping_at = 0;
    if (closes && kept->data[kept->length - 1] == ',')
        buffer_truncate(kept, kept->length - 1);
    return !closes;
}

bool skim(struct skimmer *skimmer, const char **cursor, const char *end)
{
    static const char indent[8] = "        ";
    const char *start = *cursor, *at = start;

    if (skimmer->depth == 0)
        at = memchr(at, '{', (size_t)(end - at)) ?: end;
    while (at < end) {
        if (*at == ' ' || *at == '\n' || *at == '\t') {
            at += end - at >= 8 && memcmp(at, indent, sizeof(indent)) == 0 ? 8 : 1;
        } else if (*at == '"') {
            at = take_string(skimmer, at, end);
        } else if (*at == '{' && skimmer->depth > 0 && (at == start || at[-1] == '\n')) {
            skimmer->depth = skimmer->dropping_at = 0;
            break;
        } else {
            if (!follow_mark(skimmer, *at))
                buffer_add_bytes(&skimmer->kept, at, 1);
            if (at++, skimmer->depth == 0)
                break;
        }
    }
    *cursor = at;
    return skimmer->depth == 0 && skimmer->kept.length > 0;
}
