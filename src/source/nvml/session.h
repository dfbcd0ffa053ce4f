/* session.h - from initialising NVML to shutting it down: the GPUs, their cycles and their Xids.
 *
 * A session does not outlive its driver. Once `library.halted` is set, what it holds means nothing
 * any more, and all that is left is to close it and end the process. */
#pragma once

#include "model/node.h"
#include "source/nvml/device.h"

#define NV_XIDS_MAX 256 /* in one cycle; the rest wait in the library */

/* What became of the library's attempts to open GPUs' device files. */
struct nv_files {
    struct nv_addresses {
        struct pci_address pci[GPUS_MAX];
        size_t count;
    } opened, denied;
    bool refused; /* some GPU was kept from the library, so its indices have shifted */
};

/* The arrays are borrowed for the life of the session. */
struct nv_options {
    int64_t interval_ms; /* 0 for one cycle that reads everything */
    const struct nv_subject *avoid;
    size_t avoid_count;
    const struct pci_address *on_bus;
    size_t on_bus_count;
};

struct nv_xid {
    struct pci_address pci;
    int code;
};

/* Start with all zero but `library.observer`. */
struct nv_session {
    struct nv_library library;
    struct nv_options options;
    struct nv_files files; /* for the program's open() to fill in */
    char driver_version[VERSION_MAX];
    bool initialised;
    unsigned driver_count; /* of GPUs, when the session began */

    struct nv_device *devices;
    size_t device_count;
    struct nv_schedule schedule;
    struct nv_task *tasks; /* of all devices */

    struct nv_xid xids[NV_XIDS_MAX]; /* those that the last cycle found */
    size_t xid_count;
};

/* Initialise the loaded library and list the GPUs. Any state but DRIVER_UP is explained in `err`.
 */
enum driver_state nv_session_open(struct nv_session *session, const struct nv_options *options,
                                  struct error *err);

/* Open and identify one of the session's GPUs; false if it is avoided or cannot be opened. Each
 * cycle does this for those that are not open yet. */
bool nv_session_attach(struct nv_session *session, struct nv_device *device);

/* Whether the driver has been reloaded since it began, or has other GPUs. */
bool nv_session_is_stale(struct nv_session *session);

/* Run the cycle that is due at `cycle_ms`. */
void nv_session_cycle(struct nv_session *session, int64_t cycle_ms);

/* Activity takes two samples. A session of one cycle may wait until this time and sample again;
 * it is 0 if no GPU is busy enough to be worth the wait. */
int64_t nv_session_second_sample_ms(const struct nv_session *session);
void nv_session_sample_again(struct nv_session *session);

/* Release the GPUs. Any session may be closed, even one that was never opened. */
void nv_session_close(struct nv_session *session);
