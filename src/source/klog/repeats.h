/* repeats.h - tell, in bounded memory, whether an earlier part of the input held the same line.
 *
 * The input is a series of stretches: files, sections, boots. Within one, every line is new. */
#pragma once

#include "source/klog/intake.h"

/* A zeroed struct is ready. */
struct repeats {
    struct run *runs;
    size_t run_count;
    uint64_t stretch;
};

void repeats_free(struct repeats *repeats);

static inline void repeats_next_stretch(struct repeats *repeats)
{
    repeats->stretch++;
}

/* Remember a sighting, and return how many of its times are new. */
uint64_t repeats_count_new(struct repeats *repeats, const struct sighting *sighting);
