#include "source/saved/encoding.h"

#include <string.h>

#define SNIFFED_BYTES 4096
#define CRASH_GAP_BYTES 4 /* fewer NULs are UTF-16 that was appended to a plain file */
#define ESCAPE '\033'

static bool has_at(const char *bytes, size_t length, size_t offset, const char *mark)
{
    return length >= offset + strlen(mark) && memcmp(bytes + offset, mark, strlen(mark)) == 0;
}

enum encoding encoding_detect(const char *bytes, size_t length)
{
    size_t pairs = MIN(length, SNIFFED_BYTES) / 2, little = 0, big = 0;

    for (size_t i = 0; i < pairs; i++) {
        little += bytes[2 * i] && !bytes[2 * i + 1];
        big += !bytes[2 * i] && bytes[2 * i + 1];
    }
    if (has_at(bytes, length, 0, "\xff\xfe") || little > pairs * 3 / 4)
        return ENCODING_UTF16_LITTLE;
    if (has_at(bytes, length, 0, "\xfe\xff") || big > pairs * 3 / 4)
        return ENCODING_UTF16_BIG;
    return ENCODING_UTF8;
}

/* A run of NULs counts once: a crash, or rotation by truncating, leaves long ones in a log. */
static bool is_mostly_text(const char *bytes, size_t length)
{
    size_t controls = 0;

    length = MIN(length, SNIFFED_BYTES);
    for (size_t i = 0; i < length; i++) {
        if (bytes[i] == '\0')
            controls += i == 0 || bytes[i - 1] != '\0';
        else
            controls += (unsigned char)bytes[i] < ' ' && !strchr("\a\b\t\n\f\r\033", bytes[i]);
    }
    return controls <= 2 + length / 32;
}

const char *encoding_refusal(const char *bytes, size_t length)
{
    static const struct {
        size_t offset;
        const char *mark, *refusal;
    } kinds[] = {
        {0, "\3757zXZ", "packed with xz; try: xz -dc FILE | gpukeel diagnose -"},
        {0, "\x28\xb5\x2f\xfd", "packed with zstd; try: zstd -dc FILE | gpukeel diagnose -"},
        {0, "\x04\x22\x4d\x18", "packed with lz4; try: lz4 -dc FILE | gpukeel diagnose -"},
        {4, "1AY&SY", "packed with bzip2; try: bzip2 -dc FILE | gpukeel diagnose -"},
        {0, "\x1f\x8b", "packed with gzip twice; try: gzip -dc FILE | gpukeel diagnose -"},
        {0, "PK\3\4", "a zip archive or a workbook; unzip it, or save the sheet as CSV"},
        {0, "7z\xbc\xaf", "a 7-Zip archive; unpack it with 7z x and name the files in it"},
        {257, "ustar", "a tar archive; unpack it with tar xf and name the files in it"},
        {0, "LPKSHHRH",
         "a binary journal; try: journalctl --file FILE _TRANSPORT=kernel | gpukeel diagnose -"},
        {0, "\x89PNG", "a picture; save the output as text"},
        {0, "\xff\xd8\xff", "a picture; save the output as text"},
        {0, "%PDF-", "a PDF document; save the output as text"},
    };

    FOR_EACH(kind, kinds)
        if (has_at(bytes, length, kind->offset, kind->mark))
            return kind->refusal;
    return is_mostly_text(bytes, length)
               ? NULL
               : "binary data, not text; give a kernel log or the output of nvidia-smi";
}

size_t encoding_convert(enum encoding encoding, const char *bytes, size_t length, char *ret_text)
{
    const unsigned char *units = (const unsigned char *)bytes;
    size_t high = encoding == ENCODING_UTF16_LITTLE, used = 0;

    for (size_t i = 0; i + 1 < length; i += 2) {
        unsigned point = (unsigned)units[i + high] << 8 | units[i + 1 - high];
        if (point < 0x80 || (point >= 0xd800 && point <= 0xdfff)) {
            ret_text[used++] = (char)(point < 0x80 ? point : '?');
            continue;
        }
        if (point >= 0x800)
            ret_text[used++] = (char)(0xe0 | point >> 12);
        ret_text[used++] = (char)(point >= 0x800 ? 0x80 | (point >> 6 & 0x3f) : 0xc0 | point >> 6);
        ret_text[used++] = (char)(0x80 | (point & 0x3f));
    }
    return used;
}

/* Colours and cursor movements, window titles, and choices of character set. */
static size_t escape_length(const char *text, size_t length)
{
    size_t used = 2;

    if (length < 2 || text[1] == '\n')
        return 1;
    if (text[1] == '[')
        while (used < length && text[used] >= ' ' && text[used] < '@')
            used++;
    else if (text[1] == ']')
        while (used < length && !strchr("\a\n\\", text[used]))
            used++;
    else if (text[1] != '(')
        return used;
    return used + (used < length && text[used] != '\n');
}

/* The length of the noise at `text`, or 0, and what stands for it, or NUL for nothing. */
static size_t noise_length(const char *text, size_t length, char *ret_substitute)
{
    static const struct {
        const char *noise;
        char substitute;
    } noises[] = {
        {"\r\r\n", '\n'},  {"\r\n", '\n'},        {"\r", '\n'},           {"\xef\xbb\xbf", '\0'},
        {"\xc2\xa0", ' '}, {"\xe2\x80\xaf", ' '}, {"\xe2\x80\x8b", '\0'}, {"\xe2\x88\x92", '-'},
    };
    size_t gap = 0;

    while (gap < length && text[gap] == '\0')
        gap++;
    *ret_substitute = gap >= CRASH_GAP_BYTES ? '\n' : '\0';
    if (gap > 0 || *text == ESCAPE)
        return gap > 0 ? gap : escape_length(text, length);
    FOR_EACH(entry, noises) {
        if (*text == entry->noise[0] && has_at(text, length, 0, entry->noise)) {
            *ret_substitute = entry->substitute;
            return strlen(entry->noise);
        }
    }
    return 0;
}

/* Sixteen bytes at a time, since nearly all of a long log is clean. */
static size_t plain_length(const char *text, size_t length)
{
    typedef signed char lanes __attribute__((vector_size(16)));
    size_t used = 0;

    for (; used + 4 * sizeof(lanes) <= length; used += 4 * sizeof(lanes)) {
        lanes bytes[4];
        uint64_t found[2];
        memcpy(bytes, text + used, sizeof(bytes));
#define UNUSUAL(i) ((bytes[i] < ' ') & (bytes[i] != '\n'))
        lanes unusual = UNUSUAL(0) | UNUSUAL(1) | UNUSUAL(2) | UNUSUAL(3);
#undef UNUSUAL
        memcpy(found, &unusual, sizeof(found));
        if (found[0] | found[1])
            break;
    }
    while (used < length && ((signed char)text[used] >= ' ' || text[used] == '\n'))
        used++;
    return used;
}

size_t encoding_clean(char *text, size_t length)
{
    size_t kept = 0;

    for (size_t next = 0;;) {
        size_t plain = plain_length(text + next, length - next);
        if (kept != next)
            memmove(text + kept, text + next, plain);
        kept += plain;
        next += plain;
        if (next == length)
            return kept;

        char substitute;
        size_t noise = noise_length(text + next, length - next, &substitute);
        if (noise == 0)
            substitute = text[next];
        if (substitute)
            text[kept++] = substitute;
        next += MAX(noise, 1);
    }
}
