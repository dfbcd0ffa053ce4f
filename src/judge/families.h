/* families.h - the tables of rules, one for each file. Each ends with a zeroed row. */
#pragma once

#include "judge/rule.h"

/* The kernel log */

/* The driver and presence */

/* Readings */
