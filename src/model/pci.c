#include "model/pci.h"

#include <ctype.h>

/* Advance over a number of `fewest` to `most` hex digits. */
static bool take_hex(const char **text, size_t fewest, size_t most, uint32_t *ret_value)
{
    uint32_t value = 0;
    size_t digits = 0;

    for (unsigned char c; isxdigit(c = (unsigned char)(*text)[digits]); digits++)
        value = value << 4 | (uint32_t)(isdigit(c) ? c - '0' : tolower(c) - 'a' + 10);
    if (digits < fewest || digits > most)
        return false;
    *text += digits;
    *ret_value = value;
    return true;
}

size_t pci_parse(const char *text, struct pci_address *ret_address)
{
    const char *next = text;
    uint32_t domain, bus, device, function = 0;

    if (!take_hex(&next, 4, 8, &domain) || *next++ != ':' || !take_hex(&next, 2, 2, &bus) ||
        *next++ != ':' || !take_hex(&next, 2, 2, &device))
        return 0;
    if (next[0] == '.' && next[1] >= '0' && next[1] <= '7') {
        function = (uint32_t)(next[1] - '0');
        next += 2;
    }
    *ret_address =
        (struct pci_address){domain, (uint8_t)bus, (uint8_t)device, (uint8_t)function, true};
    return (size_t)(next - text);
}

struct phrase pci_text(struct pci_address address)
{
    if (!address.known)
        return (struct phrase){""};
    return phrase_format("%04x:%02x:%02x.%x", address.domain, address.bus, address.device,
                         address.function);
}

static uint64_t rank(struct pci_address address)
{
    if (!address.known)
        return UINT64_MAX;
    return (uint64_t)address.domain << 24 | (uint64_t)address.bus << 16 |
           (uint64_t)address.device << 8 | address.function;
}

bool pci_equal(struct pci_address a, struct pci_address b)
{
    return a.known && rank(a) == rank(b);
}

int pci_compare(struct pci_address a, struct pci_address b)
{
    return (rank(a) > rank(b)) - (rank(a) < rank(b));
}
