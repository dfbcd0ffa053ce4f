/* trim.h - give back the memory that NVML only filled with zeros.
 *
 * On initialising, the library clears 12 to 14 MB of its own variables, sized for the largest
 * machine, which makes them resident. A page of zeros that is dropped reads as zeros again. */
#pragma once

#include "source/nvml/library.h"

/* Call it between calls. It does nothing if the library runs a thread, which could be writing. */
void nv_library_trim(const struct nv_library *library);
