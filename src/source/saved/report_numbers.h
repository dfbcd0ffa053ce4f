/* report_numbers.h - the numbers of a JSON report that has been through other tools. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* JSON does not tell 3.0 from 3, and jansson does. Make each whole number an integer, and refuse a
 * report in which something else stands for a GPU, a code or a count. */
MUST_CHECK int report_numbers_restore(json_t *report, struct error *err);
