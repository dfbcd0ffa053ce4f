/* cells.h - one line of a CSV file or of dmon's columns, split into its cells. */
#pragma once

#include "base/buffer.h"

#define CELLS_MAX 512

struct cells {
    struct buffer text;
    const char *values[CELLS_MAX]; /* without quotes and padding */
    size_t count;                  /* further cells are dropped */
};

/* ';', a tab or ',', whichever the line has first in this order; a space if it has none. */
char cells_separator(const char *line);

/* A space as `separator` stands for any run of white space. */
void cells_split(struct cells *cells, const char *line, char separator);
void cells_free(struct cells *cells);
