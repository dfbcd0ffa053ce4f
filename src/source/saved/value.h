/* value.h - numbers, times and excuses, as nvidia-smi prints them and spreadsheets save them. */
#pragma once

#include "base/clock.h"
#include "model/signal.h"

/* The reason that `text` gives in place of a value, such as "[N/A]", or READING_VALID. */
enum reading_state value_absence(const char *text);

/* Read "71", "688.20 W" or "1.024,5 MiB". Returns its unit, maybe "", or NULL for other text. */
const char *value_number(const char *text, double *ret_number);

/* A whole number from 0 to INT32_MAX, or -1. */
int value_index(const char *text);

/* Milliseconds since 1970; files name no zone, so it counts as UTC. Where the date is missing or
 * ambiguous, the time of day, from 1 to DAY_MS. 0 if `text` holds no time. */
int64_t value_time(const char *text);

/* The time on a line such as date(1) prints, or 0. */
int64_t value_date_line(const char *text);
