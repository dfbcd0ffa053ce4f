#include "model/topology.h"

#include <math.h>

void topology_free(struct topology *topology)
{
    free(topology->devices);
    free(topology->nics);
    free(topology->numa_nodes);
    *topology = (struct topology){0};
}

const char *distance_name(enum distance distance)
{
    static const char *const names[] = {"PIX", "PXB", "PHB", "NODE", "SYS", "?"};

    return names[distance];
}

const struct pci_device *topology_find(const struct topology *topology, struct pci_address pci)
{
    FOR_EACH_OF(device, topology->devices, topology->device_count)
        if (pci_equal(device->pci, pci))
            return device;
    return NULL;
}

const struct pci_device *topology_parent(const struct topology *topology,
                                         const struct pci_device *device)
{
    return device && device->parent != NO_DEVICE ? &topology->devices[device->parent] : NULL;
}

const struct pci_device *topology_junction(const struct topology *topology,
                                           const struct pci_device *a, const struct pci_device *b)
{
    while ((a = topology_parent(topology, a)))
        for (const struct pci_device *above = b; (above = topology_parent(topology, above));)
            if (above == a)
                return a;
    return NULL;
}

/* A switch shows as an upstream port with one downstream port below it for each device. */
static bool is_on_switch(const struct topology *topology, const struct pci_device *device,
                         const struct pci_device *upstream)
{
    const struct pci_device *port = topology_parent(topology, device);

    return port == upstream || topology_parent(topology, port) == upstream;
}

enum distance topology_distance(const struct topology *topology, const struct pci_device *a,
                                const struct pci_device *b)
{
    if (!a || !b || !a->root.known || !b->root.known)
        return DISTANCE_UNKNOWN;

    const struct pci_device *junction = topology_junction(topology, a, b);
    if (junction)
        return is_on_switch(topology, a, junction) && is_on_switch(topology, b, junction)
                   ? DISTANCE_PIX
                   : DISTANCE_PXB;
    if (pci_equal(a->root, b->root))
        return DISTANCE_PHB;
    if (a->numa_node == NUMA_UNREAD || b->numa_node == NUMA_UNREAD)
        return DISTANCE_UNKNOWN;
    if (a->numa_node == NUMA_NONE || b->numa_node == NUMA_NONE)
        return topology->numa_node_count > 1 ? DISTANCE_SYS : DISTANCE_NODE;
    return a->numa_node == b->numa_node ? DISTANCE_NODE : DISTANCE_SYS;
}

enum distance topology_nic_distance(const struct topology *topology, const struct gpu *gpu,
                                    const struct nic *nic)
{
    return topology_distance(topology, topology_find(topology, gpu->id.pci),
                             &topology->devices[nic->device]);
}

enum distance topology_nearest_nic(const struct topology *topology, const struct gpu *gpu,
                                   bool only_active)
{
    enum distance nearest = DISTANCE_UNKNOWN;

    FOR_EACH_OF(nic, topology->nics, topology->nic_count) {
        enum distance distance = topology_nic_distance(topology, gpu, nic);
        if (distance < nearest && (!only_active || nic_gigabits(nic) > 0))
            nearest = distance;
    }
    return nearest;
}

static const struct numa_node *numbered(const struct topology *topology, int number)
{
    FOR_EACH_OF(node, topology->numa_nodes, topology->numa_node_count)
        if (node->number == number)
            return node;
    return NULL;
}

const struct numa_node *topology_affinity(const struct topology *topology,
                                          const struct pci_device *device)
{
    if (!device)
        return NULL;

    const struct numa_node *own = device->numa_node == NUMA_NONE && topology->numa_node_count == 1
                                      ? topology->numa_nodes
                                      : numbered(topology, device->numa_node);
    return own ? numbered(topology, own->nearest_with_cpus) : NULL;
}

/* Each generation about doubles the one before. */
static double bandwidth(struct pcie_link link)
{
    return link.generation && link.width ? ldexp(link.width, link.generation) : NAN;
}

static void narrow(struct bottleneck *bottleneck, const struct pci_device *port,
                   struct pcie_link link)
{
    if (bandwidth(link) < bandwidth(bottleneck->link))
        *bottleneck = (struct bottleneck){port, link};
}

/* A port that cannot go faster is named before one that merely does not. The device's own link
 * slows down at rest, so how that one runs now says nothing. */
struct bottleneck topology_bottleneck(const struct topology *topology,
                                      const struct pci_device *device)
{
    const struct pci_device *own = topology_parent(topology, device), *port;

    if (!own)
        return (struct bottleneck){0};

    struct bottleneck bottleneck = {.link = device->max_link};
    narrow(&bottleneck, own,
           (struct pcie_link){MIN(own->max_link.generation, device->max_link.generation),
                              MIN(own->max_link.width, device->max_link.width)});
    for (port = own; (port = topology_parent(topology, port));)
        narrow(&bottleneck, port, port->max_link);
    for (port = own; (port = topology_parent(topology, port));)
        narrow(&bottleneck, port, port->link);
    return bottleneck;
}

double nic_gigabits(const struct nic *nic)
{
    double fastest = 0;

    FOR_EACH_OF(port, nic->ports, nic->port_count)
        if (port->active == ANSWER_YES)
            fastest = fmax(fastest, fmax(port->gigabits, 1));
    return fastest;
}

static int links_to_switches(const struct gpu *gpu)
{
    const struct reading wired = gpu->readings[SIGNAL_NVSWITCH_LINKS],
                         up = gpu->readings[SIGNAL_NVLINKS_UP];

    return reading_valid(wired) && reading_valid(up) ? (int)fmin(wired.value, up.value) : 0;
}

int nvlinks_between(const struct gpu *a, const struct gpu *b)
{
    int direct = 0;

    for (size_t link = 0; link < a->link_count; link++)
        direct += pci_equal(a->link_peers[link], b->id.pci) && reading_set(a->links[link][LINK_UP]);
    return direct + MIN(links_to_switches(a), links_to_switches(b));
}

struct phrase pcie_link_text(struct pcie_link link)
{
    return link.generation && link.width ? phrase_format("Gen%d x%d", link.generation, link.width)
                                         : (struct phrase){""};
}
