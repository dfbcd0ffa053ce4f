/* event.h - what the kernel log reports, and a bounded tally of it. */
#pragma once

#include "model/pci.h"

enum event_kind {
    EVENT_XID,
    EVENT_SXID,
    EVENT_OFF_BUS,
    EVENT_API_MISMATCH,
    EVENT_INIT_FAILED,
    EVENT_AER,
    EVENT_PERSISTENCE_DEPRECATED,
    EVENT_DRIVER_LOADED,
    EVENT_KIND_COUNT,
};

struct event {
    enum event_kind kind;
    struct pci_address pci;
    int code;        /* of an Xid or SXid; otherwise 0 */
    int64_t wall_ms; /* 0 if the log does not say */
    char line[320];  /* as logged, and untrusted */
};

/* Events that differ only in when they happened. */
struct event_tally {
    struct event first;
    int64_t last_wall_ms;
    uint64_t count;
};

struct event_log {
    struct event_tally *tallies;
    size_t tally_count;
    uint64_t lost_records; /* overwritten in the kernel's ring before they were read */
};

void event_log_free(struct event_log *log);
