/* The audit's items about the host. Tuning is only ever information, since jobs run without it. */
#include "judge/audit_item.h"

#include "base/memory.h"
#include "model/platform.h"

#define FIRST_KERNEL_WITH_DMA_BUF "5.12"
#define FOR_EACH_NIC(nic, topology) FOR_EACH_OF(nic, (topology)->nics, (topology)->nic_count)

static bool is_guest(const struct inspection *inspection)
{
    bool guest = inspection->node->host.wsl || platform_is_rented(inspection->node, NULL);

    FOR_EACH_INSPECTED(gpu, inspection)
    guest |= platform_is_rented(inspection->node, gpu);
    return guest;
}

static bool exempt_as_guest(struct inspection *inspection)
{
    if (is_guest(inspection))
        item_exempt(inspection, "in a virtual machine, the host decides it");
    return is_guest(inspection);
}

static bool has_product(const struct inspection *inspection, enum product product)
{
    FOR_EACH_INSPECTED(gpu, inspection)
    if (platform_product(inspection->node, gpu) == product)
        return true;
    return false;
}

static bool needs_nics(struct inspection *inspection)
{
    const struct topology *topology = &inspection->dossier->topology;

    if (!topology->nics_read)
        item_skip(inspection, "not all of /sys/class/infiniband can be read");
    else if (topology->nic_count == 0)
        item_exempt(inspection, "there is no RDMA device");
    return topology->nic_count > 0;
}

static bool needs_peers(struct inspection *inspection)
{
    bool alone = inspection->node->gpu_count < 2 && inspection->dossier->topology.nic_count == 0;

    if (alone)
        item_exempt(inspection, "there is no second GPU or RDMA device to talk to");
    return !alone;
}

/* NULL, after saying so, if sysfs does not have it. */
static const struct pci_device *needs_device(struct inspection *inspection, const struct gpu *gpu)
{
    const struct pci_device *device = topology_find(&inspection->dossier->topology, gpu->id.pci);

    if (!device)
        item_skip(inspection, "sysfs does not show where %s is", gpu_name(gpu).text);
    return device;
}

static void inspect_governor(struct inspection *inspection)
{
    const struct tuning *tuning = &inspection->dossier->tuning;

    if (tuning->cpu_policies == 0 && exempt_as_guest(inspection))
        return;
    if (tuning->cpu_policies == 0 || tuning->unread_policies > 0)
        item_skip(inspection, "/sys/devices/system/cpu/cpufreq does not give it for all CPUs; the "
                              "firmware may be in charge");
    if (tuning->slow_policies == 0) {
        item_pass(inspection, "performance");
        return;
    }
    item_advise(inspection, SEVERITY_INFO, "%s on %zu of %zu CPU groups", tuning->slow_governor,
                tuning->slow_policies, tuning->cpu_policies);
    item_fix(inspection, "Run `cpupower frequency-set -g performance`; to keep it, boot with "
                         "cpufreq.default_governor=performance.");
}

static void inspect_hugepages(struct inspection *inspection)
{
    const char *mode = inspection->dossier->tuning.hugepages;

    if (!mode[0]) {
        item_skip(inspection, "/sys/kernel/mm/transparent_hugepage/enabled does not give the mode");
    } else if (text_equal(mode, "madvise")) {
        item_pass(inspection, "madvise");
    } else {
        item_advise(inspection, SEVERITY_INFO,
                    "%s; many ML stacks do better with madvise, so measure yours", mode);
        item_fix(inspection, "Run `echo madvise >/sys/kernel/mm/transparent_hugepage/enabled`; to "
                             "keep it, boot with transparent_hugepage=madvise.");
    }
}

static void inspect_iommu_of(struct inspection *inspection, const struct pci_device *device)
{
    if (device->iommu == IOMMU_UNREAD) {
        item_skip(inspection, "the type of a device's IOMMU group cannot be read");
    } else if (device->iommu == IOMMU_TRANSLATES) {
        item_advise(inspection, SEVERITY_INFO,
                    "it translates addresses, which slows or breaks peer-to-peer traffic");
        item_fix(inspection, "Add iommu=pt (on Arm, iommu.passthrough=1) to GRUB_CMDLINE_LINUX in "
                             "/etc/default/grub, update GRUB and reboot.");
    } else {
        item_pass(inspection, "%s", device->iommu == IOMMU_OFF ? "off" : "passthrough");
    }
}

static void inspect_iommu(struct inspection *inspection)
{
    const struct topology *topology = &inspection->dossier->topology;

    if (exempt_as_guest(inspection) || !needs_peers(inspection))
        return;
    if (has_product(inspection, PRODUCT_SUPERCHIP)) {
        item_exempt(inspection, "a Grace CPU shares memory with its GPUs through it");
        return;
    }
    FOR_EACH_INSPECTED(gpu, inspection)
    (void)needs_device(inspection, gpu);
    FOR_EACH_OF(device, topology->devices, topology->device_count)
        if (!device->is_bridge)
            inspect_iommu_of(inspection, device);
}

/* For one bridge: the pair of devices whose traffic has the most to lose by it. */
struct crossing {
    struct phrase pair;
    bool direct; /* without redirection, that traffic would not go up to the CPU */
};

static void cross(const struct topology *topology, struct crossing crossings[],
                  const struct pci_device *a, const struct pci_device *b, struct crossing crossing)
{
    const struct pci_device *junction = topology_junction(topology, a, b), *ends[] = {a, b};

    crossing.direct &= junction != NULL;
    FOR_EACH(end, ends)
        for (const struct pci_device *bridge = *end;
             (bridge = topology_parent(topology, bridge)) != junction;) {
            struct crossing *known = &crossings[bridge - topology->devices];
            if (!known->pair.text[0] || crossing.direct > known->direct)
                *known = crossing;
        }
}

/* A GPU talks to every other, and to the NICs that are nearest to it. */
static void find_crossings(struct inspection *inspection, const struct gpu *gpu,
                           struct crossing crossings[])
{
    const struct topology *topology = &inspection->dossier->topology;
    const struct pci_device *device = needs_device(inspection, gpu), *peer;
    enum distance nearest = topology_nearest_nic(topology, gpu, false);

    FOR_EACH_NIC(nic, topology)
    if (device && topology_nic_distance(topology, gpu, nic) == nearest)
        cross(topology, crossings, device, &topology->devices[nic->device],
              (struct crossing){phrase_format("%s and %s", gpu_name(gpu).text, nic->name), true});
    FOR_EACH_INSPECTED(other, inspection)
    if (device && other > gpu && (peer = topology_find(topology, other->id.pci)))
        cross(
            topology, crossings, device, peer,
            (struct crossing){phrase_format("%s and %s", gpu_name(gpu).text, gpu_name(other).text),
                              nvlinks_between(gpu, other) == 0});
}

static void inspect_bridge(struct inspection *inspection, const struct pci_device *bridge,
                           const struct crossing *crossing, struct buffer *redirecting)
{
    if (bridge->acs == ACS_DENIED) {
        item_skip(inspection, "reading PCI configuration takes root: `sudo gpukeel audit`");
    } else if (bridge->acs == ACS_UNREAD) {
        item_skip(inspection, "the extended configuration of %s cannot be read",
                  pci_text(bridge->pci).text);
    } else if (bridge->acs == ACS_REDIRECTS) {
        item_advise(inspection, crossing->direct ? SEVERITY_WARN : SEVERITY_INFO,
                    "%s redirects traffic between %s", pci_text(bridge->pci).text,
                    crossing->pair.text);
        buffer_printf(redirecting, " %s", pci_text(bridge->pci).text);
    }
}

static void inspect_acs(struct inspection *inspection)
{
    const struct topology *topology = &inspection->dossier->topology;
    AUTO_FREE struct crossing *crossings = xcalloc(topology->device_count + 1, sizeof(*crossings));
    AUTO_BUFFER struct buffer redirecting = {0};
    size_t count = 0;

    if (exempt_as_guest(inspection) || !needs_peers(inspection))
        return;
    FOR_EACH_INSPECTED(gpu, inspection)
    find_crossings(inspection, gpu, crossings);
    for (size_t i = 0; i < topology->device_count; i++)
        if (crossings[i].pair.text[0]) {
            inspect_bridge(inspection, &topology->devices[i], &crossings[i], &redirecting);
            count++;
        }
    if (count > 0)
        item_pass(inspection, "none of the %zu bridges between GPUs and NICs redirects", count);
    else
        item_exempt(inspection, "no bridge lies between the GPUs and NICs");
    if (redirecting.length > 0)
        item_fix(inspection,
                 "Unless devices are passed to guests, turn ACS off in the BIOS. Until the next "
                 "reboot: `for b in%s; do setpci -s $b ECAP_ACS+6.w=0:c; done`",
                 redirecting.data);
}

static void inspect_slot(struct inspection *inspection, const struct gpu *gpu,
                         const struct pci_device *device)
{
    const struct topology *topology = &inspection->dossier->topology;
    const struct bottleneck bottleneck = topology_bottleneck(topology, device);
    bool known = topology_parent(topology, device) != NULL;

    for (const struct pci_device *hop = device; hop; hop = topology_parent(topology, hop))
        known &= hop->max_link.generation > 0;
    if (bottleneck.port) {
        item_advise(inspection, SEVERITY_INFO, "%s can do %s, but port %s holds it to %s",
                    gpu_name(gpu).text, pcie_link_text(device->max_link).text,
                    pci_text(bottleneck.port->pci).text, pcie_link_text(bottleneck.link).text);
        item_fix(inspection,
                 "If the board has a faster slot, use that; `gpukeel topo` shows each link.");
    } else if (known) {
        item_pass(inspection, "every port on the way to the CPU allows %s",
                  pcie_link_text(device->max_link).text);
    } else {
        item_skip(inspection, "sysfs does not give every link above %s", gpu_name(gpu).text);
    }
}

static void inspect_slots(struct inspection *inspection)
{
    const struct pci_device *device;

    if (exempt_as_guest(inspection))
        return;
    FOR_EACH_INSPECTED(gpu, inspection)
    if (product_shares_memory(platform_product(inspection->node, gpu)))
        item_exempt(inspection, "the GPU is joined to the CPU by other means");
    else if ((device = needs_device(inspection, gpu)))
        inspect_slot(inspection, gpu, device);
}

static void inspect_nic_distance(struct inspection *inspection)
{
    /* A superchip's NICs hang on its CPU by design. */
    enum distance enough =
        has_product(inspection, PRODUCT_SUPERCHIP) ? DISTANCE_NODE : DISTANCE_PXB;
    struct gpu_set at[DISTANCE_UNKNOWN + 1] = {0};

    if (!needs_nics(inspection) || exempt_as_guest(inspection))
        return;
    FOR_EACH_INSPECTED(gpu, inspection)
    gpu_set_add(&at[topology_nearest_nic(&inspection->dossier->topology, gpu, false)],
                node_position(inspection->node, gpu));
    for (enum distance distance = 0; distance <= DISTANCE_UNKNOWN; distance++) {
        const struct phrase gpus = item_gpus(inspection, &at[distance]);

        if (!gpus.text[0])
            continue;
        if (distance == DISTANCE_UNKNOWN) {
            item_skip(inspection, "sysfs does not show how far it is from %s", gpus.text);
        } else if (distance <= enough) {
            item_pass(inspection, "%s from %s", distance_name(distance), gpus.text);
        } else {
            item_advise(inspection, SEVERITY_INFO,
                        "the nearest NIC is %s from %s, so RDMA goes through the CPU",
                        distance_name(distance), gpus.text);
            item_fix(inspection, "Put a NIC on each GPU's PCIe switch, or give jobs that span "
                                 "nodes the GPUs that `gpukeel topo --pick` names.");
        }
    }
}

/* Whether some GPU has no other working NIC as near as this one. */
static bool is_relied_on(const struct inspection *inspection, const struct nic *nic)
{
    const struct topology *topology = &inspection->dossier->topology;

    FOR_EACH_INSPECTED(gpu, inspection)
    {
        enum distance distance = topology_nic_distance(topology, gpu, nic);
        bool alone = distance != DISTANCE_UNKNOWN;

        FOR_EACH_NIC(other, topology)
        alone &= other == nic || nic_gigabits(other) <= nic_gigabits(nic) ||
                 topology_nic_distance(topology, gpu, other) > distance;
        if (alone && distance == topology_nearest_nic(topology, gpu, false))
            return true;
    }
    return false;
}

/* Peers are NICs of one model on one kind of network. */
static double fastest_peer(const struct topology *topology, const struct nic *nic,
                           const struct nic_port *port)
{
    double fastest = 0;

    FOR_EACH_NIC(other, topology)
    if (topology->devices[other->device].model == topology->devices[nic->device].model &&
        text_equal(other->ports[0].layer, port->layer))
        fastest = MAX(fastest, nic_gigabits(other));
    return fastest;
}

static void inspect_port(struct inspection *inspection, const struct nic *nic,
                         const struct nic_port *port)
{
    double peers = fastest_peer(&inspection->dossier->topology, nic, port);

    /* A port that is down may just be unused: the second of two, or all on a node with no fabric.
     */
    enum severity severity =
        peers > nic_gigabits(nic) && is_relied_on(inspection, nic) ? SEVERITY_WARN : SEVERITY_INFO;

    if (port->active == ANSWER_NO) {
        item_advise(inspection, severity, "%s port %d is down", nic->name, port->number);
    } else if (port->active == ANSWER_UNKNOWN || port->gigabits == 0) {
        item_skip(inspection, "sysfs does not give the state and rate of %s port %d", nic->name,
                  port->number);
        return;
    } else if (port->gigabits < peers) {
        item_advise(inspection, severity, "%s port %d runs at %g Gb/s, its peers at %g", nic->name,
                    port->number, port->gigabits, peers);
    } else {
        item_pass(inspection, "up at %g Gb/s", port->gigabits);
        return;
    }
    item_fix(
        inspection,
        "Unless that is meant, check the cable and the switch's port; `ibstat` shows the link.");
}

static void inspect_ports(struct inspection *inspection)
{
    if (needs_nics(inspection))
        FOR_EACH_NIC(nic, &inspection->dossier->topology)
    FOR_EACH_OF(port, nic->ports, nic->port_count)
        inspect_port(inspection, nic, port);
}

static void inspect_gpudirect(struct inspection *inspection)
{
    const struct tuning *tuning = &inspection->dossier->tuning;
    const char *kernel = inspection->node->host.kernel;
    bool old_kernel = kernel[0] && strverscmp(kernel, FIRST_KERNEL_WITH_DMA_BUF) < 0;

    if (!needs_nics(inspection))
        return;
    if (inspection->node->gpu_count > 0 && strstr(inspection->node->gpus[0].id.model, "GeForce")) {
        item_exempt(inspection, "GeForce cards lack it");
    } else if (tuning->peer_memory == ANSWER_YES) {
        item_pass(inspection, "nvidia_peermem is loaded");
    } else if (tuning->open_module == ANSWER_YES && kernel[0] && !old_kernel) {
        item_pass(inspection, "the open module and this kernel offer DMA-BUF");
    } else if (tuning->peer_memory == ANSWER_NO &&
               (tuning->open_module == ANSWER_NO || old_kernel)) {
        item_advise(
            inspection, SEVERITY_INFO,
            "neither nvidia_peermem nor DMA-BUF is there, so RDMA goes through host memory");
        item_fix(inspection, "Run `modprobe nvidia_peermem`, and name it in "
                             "/etc/modules-load.d/nvidia-peermem.conf.");
    } else {
        item_skip(inspection, "/sys/module does not show which NVIDIA module is loaded");
    }
}

const struct audit_item host_items[] = {
    {"governor", "CPU governor", inspect_governor},
    {"hugepages", "Huge pages", inspect_hugepages},
    {"iommu", "IOMMU", inspect_iommu},
    {"acs", "ACS", inspect_acs},
    {"pcie-slots", "PCIe slots", inspect_slots},
    {"nic-distance", "GPU to NIC", inspect_nic_distance},
    {"rdma-ports", "RDMA ports", inspect_ports},
    {"gpudirect", "GPUDirect RDMA", inspect_gpudirect},
    {0},
};
