/* What the driver and the kernel print. The shapes are those of NVIDIA's open kernel modules and of
 * published logs; the side effects follow the actions in NVIDIA's Xid catalogue. */
#include <inttypes.h>
#include <syslog.h>

#include "sim/tool/fault.h"
#include "sim/tool/host.h"

#define MAX_LINES 10000000

enum {
    NONE = NVML_GPU_RECOVERY_ACTION_NONE,
    RESET = NVML_GPU_RECOVERY_ACTION_GPU_RESET,
    REBOOT = NVML_GPU_RECOVERY_ACTION_NODE_REBOOT,
    DRAIN = NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET,
};

static void count_uncorrected(struct gpu *gpu)
{
    gpu_add(gpu, DRAM_UNCORRECTED, 1);
    gpu_add(gpu, LIFETIME_DRAM_UNCORRECTED, 1);
}

static void mark_row(struct gpu *gpu)
{
    gpu_add(gpu, REMAPPED_UNCORRECTABLE, 1);
    gpu_update(gpu, REMAP_PENDING, 1);
    gpu_add(gpu, BANKS_MAX, -1);
    gpu_add(gpu, BANKS_HIGH, 1);
    gpu_add(gpu, RETIRED_DOUBLE_BIT, 1);
    gpu_update(gpu, RETIREMENT_PENDING, 1);
}

static void exhaust_bank(struct gpu *gpu)
{
    gpu_add(gpu, REMAPPED_UNCORRECTABLE, 8);
    gpu_update(gpu, REMAP_FAILED, 1);
    gpu_add(gpu, BANKS_MAX, -1);
    gpu_add(gpu, BANKS_NONE, 1);
}

static void leave_bus(struct gpu *gpu)
{
    gpu_set(gpu, IS_LOST, 1);
}

static const struct xid {
    unsigned code, action;
    const char *text;
    void (*effect)(struct gpu *gpu);
    uint64_t event;
} xids[] = {
    {13, NONE, "Graphics SM Warp Exception on (GPC 0, TPC 0, SM 0): Illegal Instruction Encoding"},
    {31, NONE,
     "Ch 0000003a, intr 10000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_3 faulted @ "
     "0x17_00592000. Fault is of type FAULT_PDE ACCESS_TYPE_READ"},
    {46, RESET},
    {48, DRAIN,
     "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer at "
     "physAddr 0x18f31d80 partition 6, subpartition 1.",
     count_uncorrected, nvmlEventTypeDoubleBitEccError},
    {62, RESET, "0cb5(2d50) 00000000 00000000"},
    {63, NONE,
     "Row Remapper: New row (0x0000000018f31d80) marked for remapping, reset gpu to activate.",
     mark_row, nvmlEventTypeDramRetirementEvent},
    {64, RESET,
     "Row Remapper Error: (0x0000000018f31d80) - All reserved rows for bank are remapped",
     exhaust_bank, nvmlEventTypeDramRetirementFailure},
    {74, RESET, "NVLink: fatal error detected on link 0(0x0, 0x0, 0x10000, 0x0, 0x0, 0x0, 0x0)"},
    {79, REBOOT, "GPU has fallen off the bus.", leave_bus, nvmlEventTypeGpuUnavailableError},
    {92, NONE, "High single-bit ECC error rate", NULL, nvmlEventTypeSingleBitEccErrorStorm},
    {94, NONE, "Contained: SM (0x1). RST: No, D-RST: No", count_uncorrected},
    {95, RESET, "Uncontained: FBHUB. RST: Yes, D-RST: No", count_uncorrected},
    {109, RESET, "Ch 00000008, errorString CTX SWITCH TIMEOUT, Info 0x58005"},
    {110, RESET},
    {119, RESET,
     "Timeout after 45s of waiting for RPC response from GPU0 GSP! Expected function 76 "
     "(GSP_RM_CONTROL) (0x2080014b 0x5)."},
    {120, RESET, "GSP task exception: load access fault (cause:0x5) @ pc:0x5b31e2c, task:1"},
    {136, RESET},
    {140, RESET,
     "An uncorrectable ECC error detected (possible firmware handling failure) DRAM:1, LTC:0, "
     "MMU:0, PCIE:0",
     count_uncorrected},
    {143, RESET, "Error status 0x65 while polling for FSP boot complete, 0x13, 0x0, 0x0, 0x0, 0x0"},
    {145, NONE,
     "RLW_RXPIPE Nonfatal XC0 i0 Link 13 (0x0409a0c2 0x00000008 0x00000001 0x00000000 0x00100000 "
     "0x00000004)"},
    {149, RESET,
     "NETIR Fatal XC0 i0 Link -1 (0x000fe406 0x00000000 0x00000000 0x00000000 0x00000000 "
     "0x00000000)"},
    {155, RESET},
    {156, RESET},
    {158, RESET},
};

/* An Xid's address has no function digit. */
static struct phrase slot_of(const struct gpu *gpu)
{
    return phrase_format("PCI:%04x:%02x:%02x", gpu->address.domain, gpu->address.bus,
                         gpu->address.device);
}

static struct phrase nobody(const struct state *state)
{
    bool says_unknown =
        state->driver_number >= DRIVER(515, 0) && state->driver_number < DRIVER(570, 0);
    return phrase_format("%s", says_unknown ? "pid='<unknown>', name=<unknown>, " : "");
}

/* The process given, or else the first on the GPU. */
static struct phrase blamed(const struct injection *injection)
{
    const struct gpu *gpu = injection->gpu;
    const struct state *state = injection->node->state;
    const char *name = injection->request->name;
    if (!injection->pid && !name && gpu->process_count == 0)
        return nobody(state);
    struct process process = {.pid = FIRST_INVENTED_PID - 1, .name = "python"};
    for (unsigned i = gpu->process_count; i-- > 0;)
        if (injection->pid ? injection->pid == gpu->processes[i].pid
                           : !name || text_equal(name, gpu->processes[i].name))
            process = gpu->processes[i];
    int64_t pid = injection->pid ? injection->pid : process.pid;
    if (state->driver_number < DRIVER(515, 0))
        return phrase_format("pid=%" PRId64 ", ", pid);
    return phrase_format("pid=%" PRId64 ", name=%.15s, ", pid, name ? name : process.name);
}

static void introduce(const struct node *node, struct gpu *gpu)
{
    if (gpu->introduced)
        return;
    gpu->introduced = true;
    (void)node_log(node, LOG_WARNING, 1, "NVRM: GPU at %s: %s", slot_of(gpu).text, gpu->uuid);
    if (gpu->serial[0])
        (void)node_log(node, LOG_WARNING, 1, "NVRM: GPU Board Serial Number: %s", gpu->serial);
}

static unsigned line_count(const struct injection *injection)
{
    return (unsigned)MIN(injection->count, MAX_LINES);
}

static void announce(const struct injection *injection, unsigned code, unsigned count,
                     const char *process, const char *text)
{
    struct gpu *gpu = injection->gpu;
    if (!injection->request->no_log) {
        introduce(injection->node, gpu);
        (void)node_log(injection->node, LOG_WARNING, count, "NVRM: Xid (%s): %u, %s%s",
                       slot_of(gpu).text, code, process, text);
    }
    for (unsigned i = 0; i < MIN(count, MAX_EVENTS / 2) && !injection->request->no_event; i++)
        node_post_event(injection->node, gpu, nvmlEventTypeXidCriticalError, code);
}

static void demand_recovery(const struct injection *injection, unsigned action)
{
    static const char *const names[] = {"None", "GPU Reset Required", "Node Reboot Required",
                                        "Drain P2P", "Drain and Reset"};
    static const unsigned ranks[] = {[DRAIN] = 1, [RESET] = 2, [REBOOT] = 3};
    struct gpu *gpu = injection->gpu;
    const struct state *state = injection->node->state;
    unsigned before = (unsigned)gpu_get(gpu, RECOVERY_ACTION);
    if (ranks[action] <= ranks[before])
        return;
    gpu_update(gpu, RECOVERY_ACTION, action);
    gpu_update(gpu, action == DRAIN ? DRAIN_RECOMMENDED : RESET_REQUIRED, 1);
    if (state->driver_number < DRIVER(565, 0))
        return;
    char text[128];
    TEXT_FORMAT(text, "GPU recovery action changed from 0x%x (%s) to 0x%x (%s)", before,
                names[before], action, names[action]);
    announce(injection, 154, 1, nobody(state).text, text);
    if (!injection->request->no_event)
        node_post_event(injection->node, gpu, nvmlEventTypeGpuRecoveryAction, action);
}

void xid_raise(const struct injection *injection, unsigned code)
{
    const struct request *request = injection->request;
    struct gpu *gpu = injection->gpu;
    struct xid xid = {code};
    FOR_EACH(known, xids)
        if (known->code == code)
            xid = *known;
    if (!xid.text)
        xid.text = injection->node->state->driver_number >= DRIVER(590, 0) ? "channel 0x00000008"
                                                                           : "Ch 00000008";
    if (request->text && strstr(request->text, "Nonfatal"))
        xid.action = NONE;

    announce(injection, code, line_count(injection), blamed(injection).text,
             request->text ? request->text : xid.text);
    if (xid.effect == leave_bus && !request->no_log)
        (void)node_log(injection->node, LOG_WARNING, 1, "NVRM: GPU %s: GPU has fallen off the bus.",
                       PCI_NAME(gpu->address));
    if (xid.event && !request->no_event)
        node_post_event(injection->node, gpu, xid.event, 0);
    if (xid.effect)
        xid.effect(gpu);
    demand_recovery(injection, xid.action);
}

void sxid_raise(const struct injection *injection, unsigned code, unsigned device)
{
    /* Examples from published logs. Other codes are fatal unless --text says otherwise. */
    const char *text = code == 12028   ? "Non-fatal, Link 61 egress non-posted PRIV error (First)"
                       : code == 20034 ? "Fatal, Link 48 LTSSM Fault Up"
                                       : "Fatal, Link 0 error";
    if (injection->request->text)
        text = injection->request->text;
    struct phrase head = phrase_format("nvidia-nvswitch%u: SXid (PCI:0000:%02x:00.0): %u,", device,
                                       FIRST_NVSWITCH_BUS + device, code);
    const struct node *node = injection->node;
    for (unsigned i = 0; i < line_count(injection); i++) {
        (void)node_log(node, LOG_ERR, 1, "%s %s", head.text, text);
        (void)node_log(node, LOG_ERR, 1, "%s Severity %d Engine instance 48 Sub-engine instance 00",
                       head.text, text_after(text, "Fatal") != NULL);
        (void)node_log(node, LOG_ERR, 1,
                       "%s Data {0x10000000, 0x10000000, 0x00000000, 0x10000000, 0x00000000, "
                       "0x00000000, 0x00000000, 0x00000000}",
                       head.text);
    }
}

void log_silent_loss(const struct node *node, const struct gpu *gpu)
{
    (void)node_log(
        node, LOG_WARNING, 1,
        "NVRM: The NVIDIA GPU %s\nNVRM: (PCI ID: 10de:%04x) installed in this system has\n"
        "NVRM: fallen off the bus and is not responding to commands.",
        PCI_NAME(gpu->address), gpu->device_id >> 16);
}

void log_failed_probe(const struct node *node, const struct gpu *gpu)
{
    const char *name = PCI_NAME(gpu->address);
    (void)node_log(node, LOG_WARNING, 1,
                   "NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:\n"
                   "NVRM: BAR1 is 0M @ 0x0 (PCI:%s)",
                   name);
    (void)node_log(node, LOG_WARNING, 1, "nvidia: probe of %s failed with error -1", name);
    (void)node_log(node, LOG_WARNING, 1, "NVRM: The NVIDIA probe routine failed for 1 device(s).");
}

void log_aer(const struct injection *injection, enum property counter)
{
    static const struct {
        const char *severity, *layer, *name;
        int bit, priority;
    } kinds[] = {
        {"Corrected", "Physical", "RxErr", 0, LOG_WARNING},
        {"Uncorrected (Non-Fatal)", "Transaction", "CmpltTO", 14, LOG_ERR},
        {"Uncorrected (Fatal)", "Transaction", "SDES", 5, LOG_ERR},
    };
    const struct node *node = injection->node;
    const __typeof__(*kinds) *kind = &kinds[counter - AER_CORRECTABLE];
    const char *port = PCI_NAME(pci_port_above(node->state, injection->gpu));
    const char *driver = node->state->ports ? "pcieport" : "nvidia";
    /* The kernel limits the rate of these messages, but not of its counters. */
    for (unsigned i = 0; i < MIN(line_count(injection), 10); i++) {
        (void)node_log(node, LOG_INFO, 1, "%s %s: AER: %s error received: %s", driver, port,
                       kind->severity, port);
        (void)node_log(node, kind->priority, 1,
                       "%s %s: PCIe Bus Error: severity=%s, type=%s Layer, (Receiver ID)", driver,
                       port, kind->severity, kind->layer);
        (void)node_log(node, kind->priority, 1, "%s %s:    [%2d] %-22s (First)", driver, port,
                       kind->bit, kind->name);
    }
}
