/* error.h - a failure's explanation, which gains context on its way up. Only the top logs it. */
#pragma once

#include "base/macros.h"

#include <errno.h>

struct error {
    char message[512];
};

/* Replace the message. `code` is a negative errno: %m prints it, and it is returned. */
void error_format(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3);
/* Put "context: " before the message. */
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* Macros, so that compilers and analysers see that the result is `code`, and negative. */
#define error_set(err, code, ...)              \
    ({                                         \
        int code_ = (code);                    \
        error_format(err, code_, __VA_ARGS__); \
        code_ < 0 ? code_ : -EIO;              \
    })
#define error_wrap(err, code, ...) (error_prefix(err, __VA_ARGS__), (code))
