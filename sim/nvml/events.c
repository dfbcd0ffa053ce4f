/* Event sets, read from the ring that the tool fills. */
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "sim/nvml/call.h"

struct nvmlEventSet_st {
    uint32_t next;
    struct subscription {
        unsigned long long types;
        uint32_t since;
        unsigned generation;
    } gpus[MAX_GPUS];
};

static unsigned long long supported_types(const struct call *call)
{
    unsigned long long types =
        nvmlEventTypeXidCriticalError | nvmlEventTypePState | nvmlEventTypeClock;
    bool is_recent = call->state->driver_number >= DRIVER(565, 0);
    if (is_recent)
        types |= nvmlEventTypeGpuUnavailableError | nvmlEventTypeGpuRecoveryAction;
    if (gpu_get(call->gpu, ECC_MODE))
        types |= nvmlEventTypeSingleBitEccError | nvmlEventTypeDoubleBitEccError;
    if (gpu_get(call->gpu, ECC_MODE) && is_recent)
        types |= nvmlEventTypeSingleBitEccErrorStorm | nvmlEventTypeDramRetirementEvent |
                 nvmlEventTypeDramRetirementFailure;
    return types;
}

nvmlReturn_t nvmlDeviceGetSupportedEventTypes(nvmlDevice_t device, unsigned long long *types)
{
    ENTER_DEVICE(device, types);
    *types = supported_types(&call);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
    ENTER_SYSTEM(set);
    *set = calloc(1, sizeof **set);
    if (!*set)
        return NVML_ERROR_MEMORY;
    (*set)->next = call.state->event_count;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set)
{
    ENTER(SCOPE_CLEANUP, NULL, set);
    free(set);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                      nvmlEventSet_t set)
{
    ENTER_DEVICE(device, set);
    if (types & ~supported_types(&call))
        return NVML_ERROR_NOT_SUPPORTED;
    struct subscription *subscription = &set->gpus[call.gpu - call.state->gpus];
    if (subscription->generation != call.gpu->generation)
        *subscription = (struct subscription){0, call.state->event_count, call.gpu->generation};
    subscription->types |= types;
    return NVML_SUCCESS;
}

static nvmlReturn_t take_event(const struct state *state, nvmlEventSet_t set, nvmlEventData_t *data)
{
    if (state->event_count - set->next > MAX_EVENTS)
        set->next = state->event_count - MAX_EVENTS;
    while (set->next != state->event_count) {
        const struct event *event = &state->events[set->next++ % MAX_EVENTS];
        const struct subscription *subscription = &set->gpus[event->gpu];
        const struct gpu *gpu = &state->gpus[event->gpu];
        if (!(subscription->types & event->type) || set->next <= subscription->since ||
            subscription->generation != gpu->generation)
            continue;
        *data =
            (nvmlEventData_t){handle_of(gpu, NULL), event->type, event->data, UINT_MAX, UINT_MAX};
        return NVML_SUCCESS;
    }
    for (unsigned i = 0; i < state->gpu_count; i++)
        if (set->gpus[i].types && gpu_get(&state->gpus[i], IS_LOST))
            return NVML_ERROR_GPU_IS_LOST;
    return NVML_ERROR_TIMEOUT;
}

static nvmlReturn_t wait_for_event(struct state *state, nvmlEventSet_t set, nvmlEventData_t *data,
                                   unsigned timeout_ms)
{
    int64_t left_ns = timeout_ms * (SECOND_NS / 1000), end_ns = wall_clock_ns() + left_ns;
    nvmlReturn_t status;
    while ((status = take_event(state, set, data)) == NVML_ERROR_TIMEOUT && left_ns > 0) {
        struct timespec timeout = {left_ns / SECOND_NS, left_ns % SECOND_NS};
        node_unlock(&session.node);
        long woken =
            syscall(SYS_futex, &state->event_count, FUTEX_WAIT, set->next, &timeout, NULL, 0);
        node_lock(&session.node);
        left_ns = woken < 0 && state->event_count == set->next ? 0 : end_ns - wall_clock_ns();
    }
    return status;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *data, unsigned timeout_ms)
{
    ENTER_SYSTEM(set && data);
    return wait_for_event(call.state, set, data, timeout_ms);
}

/* Its callers' structure ends before the MIG instances. */
nvmlReturn_t nvmlEventSetWait(nvmlEventSet_t set, nvmlEventData_t *data, unsigned timeout_ms)
{
    ENTER_SYSTEM(set && data);
    nvmlEventData_t event;
    nvmlReturn_t status = wait_for_event(call.state, set, &event, timeout_ms);
    if (status == NVML_SUCCESS) {
        data->device = event.device;
        data->eventType = event.eventType;
        data->eventData = event.eventData;
    }
    return status;
}
