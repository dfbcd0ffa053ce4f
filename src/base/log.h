/* log.h - one line on standard error, after the program's name, with control characters escaped. */
#pragma once

#include "base/macros.h"

void log_line(const char *format, ...) PRINTF_LIKE(1);
