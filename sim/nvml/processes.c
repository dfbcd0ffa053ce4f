/* Who uses a GPU. */
#include <string.h>

#include "sim/node/work.h"
#include "sim/nvml/call.h"

enum list {
    COMPUTE,
    GRAPHICS,
    MPS
};

/* Drivers 535.43 to 535.86 added a member under the name _v3, and 535.98 withdrew that name
 * (nvitop's issues 79, 89 and 94). */
enum {
    LONG_RECORD_SIZE = 32
};

static size_t record_size(unsigned version, unsigned driver)
{
    if (version == 1)
        return sizeof(nvmlProcessInfo_v1_t);
    bool is_long = version == 3 && driver >= DRIVER(535, 43) && driver <= DRIVER(535, 86);
    return is_long ? LONG_RECORD_SIZE : sizeof(nvmlProcessInfo_t);
}

static unsigned collect(const struct call *call, enum list list, nvmlProcessInfo_t *found)
{
    const struct gpu *gpu = call->gpu;
    unsigned count = 0;
    for (unsigned i = 0; i < gpu->process_count; i++) {
        const struct process *process = &gpu->processes[i];
        const struct mig_device *mig = gpu_device_of(gpu, process);
        if (list != (process->graphics ? GRAPHICS : COMPUTE) || (call->mig && call->mig != mig))
            continue;
        found[count++] = (nvmlProcessInfo_t){
            .pid = process->pid,
            .usedGpuMemory = gpu_get(gpu, GIVES_GARBAGE)
                                 ? ULLONG_MAX
                                 : (unsigned long long)process->memory_bytes,
            .gpuInstanceId = mig ? mig->gpu_instance : UINT_MAX,
            .computeInstanceId = mig ? mig->compute_instance : UINT_MAX,
        };
    }
    return count;
}

static nvmlReturn_t list_processes(const struct call *call, enum list list, unsigned version,
                                   unsigned *count, void *records)
{
    if (version == 3 && call->state->driver_number == DRIVER(535, 98))
        return NVML_ERROR_FUNCTION_NOT_FOUND;
    nvmlProcessInfo_t found[MAX_PROCESSES];
    unsigned needed = collect(call, list, found);
    nvmlReturn_t status = make_room(count, needed, records);
    size_t size = record_size(version, call->state->driver_number);
    for (unsigned i = 0; status == NVML_SUCCESS && i < needed; i++) {
        char record[LONG_RECORD_SIZE] = {0};
        memcpy(record, &found[i], sizeof found[i]);
        memcpy((char *)records + i * size, record, size);
    }
    return status;
}

#define LISTER(name, record_type, list, version)                                   \
    nvmlReturn_t name(nvmlDevice_t device, unsigned *count, record_type records[]) \
    {                                                                              \
        ENTER_DEVICE(device, count);                                               \
        return list_processes(&call, list, version, count, records);               \
    }
#define LISTERS(name, list)                       \
    LISTER(name, nvmlProcessInfo_v1_t, list, 1)   \
    LISTER(name##_v2, nvmlProcessInfo_t, list, 2) \
    LISTER(name##_v3, nvmlProcessInfo_t, list, 3)
LISTERS(nvmlDeviceGetComputeRunningProcesses, COMPUTE)
LISTERS(nvmlDeviceGetGraphicsRunningProcesses, GRAPHICS)
LISTERS(nvmlDeviceGetMPSComputeRunningProcesses, MPS)

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device,
                                             nvmlProcessUtilizationSample_t *samples,
                                             unsigned *count, unsigned long long last_seen_us)
{
    ENTER_DEVICE(device, count);
    const struct gpu *gpu = call.gpu;
    if (gpu_get(gpu, MIG_MODE))
        return NVML_ERROR_NOT_SUPPORTED;
    unsigned long long now_us = (unsigned long long)wall_clock_ns() / 1000;
    nvmlProcessUtilizationSample_t found[MAX_PROCESSES];
    unsigned needed = 0;
    for (const struct process *p = gpu->processes; p < gpu->processes + gpu->process_count; p++)
        if (p->percent > 0 && now_us > last_seen_us)
            found[needed++] = (nvmlProcessUtilizationSample_t){
                .pid = p->pid,
                .timeStamp = now_us,
                .smUtil = p->percent * (unsigned)works[p->kind].utilization / 100,
                .memUtil = p->percent * 2 / 5};
    if (needed == 0)
        return NVML_ERROR_NOT_FOUND;
    if (!samples)
        *count = 0;
    nvmlReturn_t status = make_room(count, needed, samples);
    if (status == NVML_SUCCESS && samples)
        memcpy(samples, found, needed * sizeof *found);
    return status;
}

nvmlReturn_t nvmlSystemGetProcessName(unsigned pid, char *name, unsigned size)
{
    ENTER_SYSTEM(name && size > 0);
    for (struct gpu *gpu = call.state->gpus; gpu < call.state->gpus + call.state->gpu_count; gpu++)
        for (const struct process *p = gpu->processes; p < gpu->processes + gpu->process_count; p++)
            if (p->pid == pid && !p->dead) {
                *stpncpy(name, p->name, size - 1) = '\0';
                return NVML_SUCCESS;
            }
    return NVML_ERROR_NOT_FOUND;
}
