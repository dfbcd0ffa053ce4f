#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>

void error_format(struct error *err, int code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    errno = -code;
    (void)vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
}

void error_prefix(struct error *err, const char *format, ...)
{
    const struct error cause = *err;
    struct error context;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(context.message, sizeof(context.message), format, arguments);
    va_end(arguments);
    TEXT_FORMAT(err->message, "%s: %s", context.message, cause.message);
}
