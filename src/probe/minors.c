#include "probe/minors.h"

#include "base/file.h"
#include "base/memory.h"

#include <fcntl.h>
#include <sys/ioctl.h>

/* nv_ioctl_card_info_t and NV_ESC_CARD_INFO, as NVIDIA's open kernel modules publish them. */
struct card {
    uint8_t valid;
    struct {
        uint32_t domain;
        uint8_t bus, slot, function;
        uint16_t vendor, device;
    } pci;
    uint32_t id;
    uint16_t interrupt;
    uint64_t regions[4];
    uint32_t minor;
    char name[10];
};
#define CARDS_MAX 32
#define LIST_CARDS _IOWR('F', 200, struct card[CARDS_MAX])

static void add(struct minors *minors, int64_t number, struct pci_address pci)
{
    if (minors->count < GPUS_MAX)
        minors->known[minors->count++] = (struct minor){number, pci};
}

/* The module answers this from its own list, and reaches for no GPU. */
static bool ask_control_device(struct minors *minors, const char *root)
{
    AUTO_FREE char *path = xasprintf("%s/dev/nvidiactl", root);
    AUTO_FD int control = open(path, O_RDWR | O_CLOEXEC);
    struct card cards[CARDS_MAX] = {0};

    if (control < 0 || ioctl(control, LIST_CARDS, cards) < 0)
        return false;
    FOR_EACH(card, cards)
        if (card->valid)
            add(minors, card->minor,
                (struct pci_address){.domain = card->pci.domain,
                                     .bus = card->pci.bus,
                                     .device = card->pci.slot,
                                     .function = card->pci.function,
                                     .known = true});
    return true;
}

static bool is_avoided(const struct probe_plan *plan, struct pci_address pci)
{
    FOR_EACH_OF(key, plan->avoid, plan->avoid_count)
        if (pci_equal(key->pci, pci))
            return true;
    return false;
}

/* Older modules ask the GPU itself for parts of this file, which would wake it or hang. */
static void read_procfs(struct minors *minors, const char *root, const struct probe_plan *plan)
{
    static const char label[] = "Device Minor:";
    AUTO_FREE char *path = xasprintf("%s/proc/driver/nvidia/gpus", root);
    AUTO_DIR DIR *gpus = directory_open_at(AT_FDCWD, path);
    struct pci_address pci;
    char text[1024];

    for (const struct dirent *entry; gpus && (entry = readdir(gpus));) {
        if (pci_parse(entry->d_name, &pci) <= 0 || is_avoided(plan, pci) ||
            file_read_at(dirfd(gpus), phrase_format("%s/information", pci_text(pci).text).text,
                         text, sizeof(text)) < 0)
            continue;
        const char *line = strstr(text, label);
        if (line)
            add(minors, strtol(line + strlen(label), NULL, 10), pci);
    }
}

/* The request is the module's private one, so the documented file stands behind it. */
void minors_read(struct minors *minors, const char *root, const struct probe_plan *plan)
{
    minors->count = 0;
    if (!ask_control_device(minors, root))
        read_procfs(minors, root, plan);
}

struct pci_address minors_address(const struct minors *minors, int64_t number)
{
    FOR_EACH_OF(minor, minors->known, minors->count)
        if (minor->number == number)
            return minor->pci;
    return (struct pci_address){0};
}
