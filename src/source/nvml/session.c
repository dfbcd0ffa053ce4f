#include "source/nvml/session.h"

#include "base/memory.h"
#include "source/nvml/decode.h"
#include "source/nvml/poll.h"
#include "source/nvml/query.h"

#define XID_GSP_TIMEOUT 119
#define XID_GSP_ERROR 120
#define XID_UNKNOWN 999 /* NVML's stand-in for a code that it does not know */
#define GSP_PAUSE_MS (30 * SECOND_MS)

static enum nv_function newer_of(const struct nv_library *library, enum nv_function newer,
                                 enum nv_function older)
{
    return nv_library_has(library, newer) || !nv_library_has(library, older) ? newer : older;
}

static enum driver_state driver_state_of(nv_return result)
{
    switch (result) {
    case NV_ERROR_LIBRARY_NOT_FOUND:
    case NV_ERROR_FUNCTION_NOT_FOUND:
        return DRIVER_NO_LIBRARY;
    case NV_ERROR_DRIVER_NOT_LOADED:
        return DRIVER_NOT_LOADED;
    case NV_ERROR_LIB_RM_VERSION_MISMATCH:
        return DRIVER_MISMATCH;
    case NV_ERROR_NO_PERMISSION:
    case NV_ERROR_OPERATING_SYSTEM:
        return DRIVER_DENIED;
    case NV_ERROR_GPU_NOT_FOUND:
        return DRIVER_NO_DEVICES;
    default:
        return DRIVER_FAILED;
    }
}

static enum driver_state refuse(const struct nv_library *library, nv_return result,
                                struct error *err)
{
    error_format(err, -EIO, "%s: %s (%s)", nv_function_name(library->last),
                 nv_result_meaning(result), nv_result_name(result).text);
    return driver_state_of(result);
}

static bool opens_by_address(const struct nv_session *session)
{
    return session->options.avoid_count > 0 && session->options.on_bus_count > 0 &&
           nv_library_has(&session->library, NV_InitWithFlags) &&
           nv_library_has(&session->library, NV_DeviceGetHandleByPciBusId_v2);
}

static nv_return initialise(struct nv_session *session)
{
    struct nv_library *library = &session->library;
    enum nv_function plain = newer_of(library, NV_Init_v2, NV_Init);

    if (opens_by_address(session))
        return NV_CALL(library, NV_NO_GPU, InitWithFlags, NV_INIT_NO_ATTACH);
    return NV_CALL_AS(nv_Init, library, NV_NO_GPU, plain);
}

static nv_return count_gpus(struct nv_library *library, unsigned *ret_count)
{
    enum nv_function function = newer_of(library, NV_DeviceGetCount_v2, NV_DeviceGetCount);
    return NV_CALL_AS(nv_DeviceGetCount, library, NV_NO_GPU, function, ret_count);
}

static void read_driver_version(struct nv_session *session)
{
    char version[NV_TEXT_MAX + 1] = "";

    if (NV_CALL(&session->library, NV_NO_GPU, SystemGetDriverVersion, version, NV_TEXT_MAX) !=
        NV_SUCCESS)
        return;
    TEXT_COPY(session->driver_version, version);
    session->library.release = nv_release_parse(version);
}

/* NVML numbers its GPUs in PCI order, so if it has all that are on the bus, an index is a place. */
static int index_by_place(const struct nv_session *session, struct pci_address pci)
{
    int before = 0;

    if (session->driver_count != session->options.on_bus_count)
        return -1;
    FOR_EACH_OF(other, session->options.on_bus, session->options.on_bus_count)
        before += pci_compare(*other, pci) < 0;
    return before;
}

/* Addresses decide where both are known, since indices shift when a GPU drops out. */
static bool is_avoided(const struct nv_session *session, const struct nv_device *device)
{
    struct pci_address pci = device->id.pci;
    int index = device->by_address ? index_by_place(session, pci) : device->index;

    FOR_EACH_OF(avoided, session->options.avoid, session->options.avoid_count)
        if (avoided->pci.known && pci.known ? pci_equal(avoided->pci, pci)
                                            : index >= 0 && avoided->index == index)
            return true;
    return false;
}

static void list_devices(struct nv_session *session)
{
    bool by_address = opens_by_address(session);
    size_t count =
        MIN(by_address ? session->options.on_bus_count : session->driver_count, GPUS_MAX);

    session->devices = xcalloc(count, sizeof(*session->devices));
    session->tasks = xcalloc(count * nv_query_count, sizeof(*session->tasks));
    session->device_count = count;
    for (size_t i = 0; i < count; i++) {
        struct nv_device *device = &session->devices[i];
        device->library = &session->library;
        device->events = session->events;
        device->tasks = &session->tasks[i * nv_query_count];
        device->by_address = by_address;
        device->index = by_address ? -1 : (int)i;
        if (by_address)
            device->id.pci = session->options.on_bus[i];
        device->avoided = is_avoided(session, device);
    }
}

enum driver_state nv_session_open(struct nv_session *session, const struct nv_options *options,
                                  struct error *err)
{
    struct nv_library *library = &session->library;

    session->options = *options;
    session->schedule.interval_ms = options->interval_ms;

    nv_return result = initialise(session);
    if (result != NV_SUCCESS)
        return refuse(library, result, err);
    session->initialised = true;
    read_driver_version(session);

    result = count_gpus(library, &session->driver_count);
    if (result != NV_SUCCESS)
        return refuse(library, result, err);
    if (session->driver_count == 0) {
        error_format(err, -ENODEV, "the driver is loaded, but lists no GPU");
        return DRIVER_NO_DEVICES;
    }

    if (options->interval_ms > 0 &&
        NV_CALL(library, NV_NO_GPU, EventSetCreate, &session->events) != NV_SUCCESS)
        session->events = NULL;
    list_devices(session);
    return DRIVER_UP;
}

bool nv_session_attach(struct nv_session *session, struct nv_device *device)
{
    if (device->avoided || !nv_device_attach(device))
        return false;
    nv_device_locate(device);
    device->avoided = is_avoided(session, device);
    if (device->avoided)
        return false;
    nv_device_identify(device);
    return true;
}

/* While the firmware is stuck, every call would wait for it under the lock that all GPUs share. */
static void note_xid(struct nv_session *session, struct nv_device *device, int code)
{
    session->xids[session->xid_count++] = (struct nv_xid){device->id.pci, code};
    if (code == XID_GSP_TIMEOUT || code == XID_GSP_ERROR)
        nv_pause_extend(&device->pause, session->library.now_ms, GSP_PAUSE_MS);
}

static void drain_events(struct nv_session *session)
{
    struct nv_library *library = &session->library;
    enum nv_function wait = newer_of(library, NV_EventSetWait_v2, NV_EventSetWait);

    session->xid_count = 0;
    for (size_t i = 0; session->events && i < NV_XIDS_MAX; i++) {
        nv_event event = {0};
        if (NV_CALL_AS(nv_EventSetWait, library, NV_NO_GPU, wait, session->events, &event, 0) !=
            NV_SUCCESS)
            return;
        if (event.type != NV_EVENT_XID || event.data >= XID_UNKNOWN)
            continue;
        FOR_EACH_OF(device, session->devices, session->device_count)
            if (device->attached && device->handle == event.handle) {
                note_xid(session, device, (int)event.data);
                break;
            }
    }
}

/* Counting worked when the session began, and concerns no one GPU. */
bool nv_session_is_stale(struct nv_session *session)
{
    unsigned count = 0;
    nv_return result = count_gpus(&session->library, &count);

    return result == NV_SUCCESS ? count != session->driver_count
                                : nv_result_state(result) == READING_FAILED;
}

void nv_session_cycle(struct nv_session *session, int64_t cycle_ms)
{
    struct nv_library *library = &session->library;

    if (library->settled && nv_session_is_stale(session))
        library->halted = true;

    nv_schedule_begin(&session->schedule, cycle_ms, session->tasks,
                      session->device_count * nv_query_count);
    drain_events(session);
    FOR_EACH_OF(device, session->devices, session->device_count) {
        if (!device->attached && library->now_ms >= device->pause.until_ms)
            (void)nv_session_attach(session, device);
        if (device->attached && !device->avoided)
            nv_poll(device, &session->schedule);
    }
    library->settled = true;
}

int64_t nv_session_second_sample_ms(const struct nv_session *session)
{
    FOR_EACH_OF(device, session->devices, session->device_count)
        if (nv_poll_wants_second_sample(device))
            return session->library.now_ms + NV_SAMPLE_SPACING_MS;
    return 0;
}

void nv_session_sample_again(struct nv_session *session)
{
    FOR_EACH_OF(device, session->devices, session->device_count)
        if (nv_poll_wants_second_sample(device))
            nv_poll_sample_again(device, &session->schedule);
}

void nv_session_close(struct nv_session *session)
{
    struct nv_library *library = &session->library;

    library->closing = true;
    FOR_EACH_OF(device, session->devices, session->device_count)
        nv_device_stop_samplers(device);
    if (session->events)
        (void)NV_CALL(library, NV_NO_GPU, EventSetFree, TAKE(session->events));
    if (TAKE_AS(session->initialised, false))
        (void)NV_CALL(library, NV_NO_GPU, Shutdown);
    library->halted = library->closing = false;

    FOR_EACH_OF(device, session->devices, session->device_count)
        free(device->records);
    free(TAKE(session->devices));
    free(TAKE(session->tasks));
    session->device_count = 0;
}
