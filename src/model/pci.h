/* pci.h - PCI addresses, which the kernel log, sysfs and NVML each spell differently. */
#pragma once

#include "base/text.h"

struct pci_address {
    uint32_t domain;
    uint8_t bus, device, function;
    uint8_t known; /* 0 in a zeroed address, which is no address at all */
};

/* Read "0000:5d:00.0", "00000000:5D:00.0" or "0000:5d:00" from the start of `text`.
 * Returns the number of characters used, or 0 if no address stands there. */
size_t pci_parse(const char *text, struct pci_address *ret_address);

/* As sysfs spells it; "" for an unknown address. */
struct phrase pci_text(struct pci_address address);

/* Unknown addresses equal nothing, and sort last. */
bool pci_equal(struct pci_address a, struct pci_address b);
int pci_compare(struct pci_address a, struct pci_address b);
