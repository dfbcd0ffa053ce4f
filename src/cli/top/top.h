/* top.h - the live view in a terminal. */
#pragma once

#include "config/places.h"

enum top_style {
    TOP_BEST, /* that the terminal and the locale allow */
    TOP_ASCII,
    TOP_JSON, /* no screen, but each overview on a line of its own */
};

/* Run until the user quits, or a signal asks to. */
MUST_CHECK int top_run(const struct places *places, enum top_style style, struct error *err);
