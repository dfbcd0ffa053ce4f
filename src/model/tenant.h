/* tenant.h - who uses a GPU: its processes gathered by owner, and the jobs that were given it. */
#pragma once

#include "model/claim.h"

#define ACCOUNT_MAX 64

struct node;

/* A piece of work: a job, a pod's container, a container, or else one user's program. Unused bytes
 * are zero, so two of them compare as memory. */
struct work {
    struct owner owner;
    int32_t uid;      /* -1 if unknown */
    char program[16]; /* only where there is no owner */
    char account[ACCOUNT_MAX];
    char pod_name[POD_NAME_MAX]; /* where one pod has the GPU; its namespace is the account */
};

/* With its profile, since a GPU that does not answer lists no instances. */
struct tenant_instance {
    struct instance_id id;
    char profile[24];
};

struct tenant {
    struct work work; /* its uid is -1 for the processes that could not be verified */
    size_t process_count;
    int64_t memory_bytes;                            /* -1 if unknown */
    double utilization;                              /* a ratio, or -1 if unknown */
    struct tenant_instance instances[INSTANCES_MAX]; /* the MIG instances of its processes */
    size_t instance_count;
};

/* Add all of `part` but its work. */
void tenant_add(struct tenant *sum, const struct tenant *part);
bool tenant_is_on(const struct tenant *tenant, struct instance_id instance);

/* What a scheduler said when a job started. */
struct allocation {
    char job[JOB_ID_MAX];
    char sluid[JOB_ID_MAX]; /* its other name in cgroups, or "" */
    char account[ACCOUNT_MAX];
    char boot_id[40];
    int64_t began_wall_ms;
    int32_t uid; /* -1 if unknown */
    bool shared; /* other jobs may be given the same GPUs */
    struct pci_address gpus[GPUS_MAX];
    size_t gpu_count;
};

bool allocation_has(const struct allocation *allocation, struct pci_address pci);

/* The allocation with this ID or SLUID, or NULL. Like strchr(), it drops the const. */
struct allocation *allocation_find(const struct node *node, const char *job);

/* Work out gpu->tenants anew. Call it only while the GPU answers, so that one that is lost or hung
 * still knows whom that hit. */
void tenants_update(const struct node *node, struct gpu *gpu);

/* Take a job that has ended off a GPU that does not answer. */
void tenants_remove_job(struct gpu *gpu, const char *job);

static inline bool work_equal(const struct work *a, const struct work *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}
