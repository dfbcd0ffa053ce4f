/* minors.h - which GPU each /dev/nvidiaN is. The numbers need not follow PCI order, sysfs does not
 * have them, and NVML tells them only once it has opened every GPU. */
#pragma once

#include "wire/probe.h"

struct minors {
    struct minor {
        int64_t number;
        struct pci_address pci;
    } known[GPUS_MAX];
    size_t count;
};

/* Ask the kernel module, whose files are below `root`, without touching a GPU that the plan avoids.
 * Such a GPU may be left out. */
void minors_read(struct minors *minors, const char *root, const struct probe_plan *plan);

/* An unknown address if there is none. */
struct pci_address minors_address(const struct minors *minors, int64_t number);
