#include "base/log.h"

#include "base/buffer.h"

#include <errno.h>
#include <stdarg.h>

void log_line(const char *format, ...)
{
    AUTO_BUFFER struct buffer line = {0};
    char message[2048];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    buffer_printf(&line, "%s: ", program_invocation_short_name);
    buffer_add_escaped(&line, message);
    buffer_add(&line, "\n");
    (void)fputs(buffer_text(&line), stderr);
}
