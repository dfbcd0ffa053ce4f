/* encoding.h - tell text from other data, and undo what editors and terminals do to it. */
#pragma once

#include "base/macros.h"

enum encoding {
    ENCODING_UTF8,
    ENCODING_UTF16_LITTLE,
    ENCODING_UTF16_BIG,
};

/* From a file's first bytes. */
enum encoding encoding_detect(const char *bytes, size_t length);

/* What a file that starts with these bytes is and what to do with it, or NULL if it is text. */
const char *encoding_refusal(const char *bytes, size_t length);

/* Write UTF-16 as UTF-8, which can take half as many bytes again, and return its length.
 * Nothing that is read needs characters beyond U+FFFF, so they become question marks. */
size_t encoding_convert(enum encoding encoding, const char *bytes, size_t length, char *ret_text);

/* Make whole lines what input.h promises, in place, and return their new length. */
size_t encoding_clean(char *text, size_t length);
