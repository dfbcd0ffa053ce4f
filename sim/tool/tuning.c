/* sysfs's view of the CPUs, the NUMA nodes and the kernel's tuning. */
#include "sim/tool/host.h"

enum {
    LOCAL_DISTANCE = 10,
    REMOTE_DISTANCE = 21,
};

static void show_socket(struct tree *tree, unsigned socket, unsigned socket_count, bool tuned)
{
    unsigned first_cpu = socket * CPUS_PER_SOCKET;
    tree_enter(tree, "sys/devices/system/cpu/cpufreq/policy%u", first_cpu);
    tree_put(tree, "scaling_governor", "%s\n", tuned ? "performance" : "powersave");
    tree_enter(tree, "sys/devices/system/node/node%u", socket);
    tree_put(tree, "cpulist", "%u-%u\n", first_cpu, first_cpu + CPUS_PER_SOCKET - 1);
    if (socket_count == 1)
        tree_put(tree, "distance", "%d\n", LOCAL_DISTANCE);
    else
        tree_put(tree, "distance", "%d %d\n", socket ? REMOTE_DISTANCE : LOCAL_DISTANCE,
                 socket ? LOCAL_DISTANCE : REMOTE_DISTANCE);
}

void tuning_show(struct tree *tree)
{
    const struct state *state = tree->node->state;
    unsigned socket_count = socket_of(state, state->gpu_count - 1) + 1;
    bool tuned = !state->conditions[UNTUNED];

    for (unsigned socket = 0; socket < socket_count; socket++)
        show_socket(tree, socket, socket_count, tuned);
    tree_enter(tree, "sys/kernel/mm/transparent_hugepage");
    tree_put(tree, "enabled", tuned ? "always [madvise] never\n" : "always madvise [never]\n");
    tree_enter(tree, "sys/kernel/iommu_groups/0");
    tree_put(tree, "type", tuned ? "identity\n" : "DMA-FQ\n");
}
