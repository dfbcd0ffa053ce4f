#include "watch/job_requests.h"

#include "base/memory.h"

#define COLLECTION "allocations"
#define ID_CHARACTERS "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_+.-"

static bool has_instance(const struct gpu *gpu, const char *uuid)
{
    FOR_EACH_OF(instance, gpu->instances, gpu->instance_count)
        if (uuid[0] && text_equal(instance->uuid, uuid))
            return true;
    return false;
}

/* Never by index: Slurm, CUDA and NVML each count in an order of their own. */
static int add_gpu(const struct node *node, const char *name, struct allocation *allocation,
                   struct error *err)
{
    struct pci_address pci = {0};

    if (name[pci_parse(name, &pci)])
        pci = (struct pci_address){0};
    FOR_EACH_OF(gpu, node->gpus, node->gpu_count) {
        int minor = gpu->id.minor_plus_one - 1;

        allocation->shared |= has_instance(gpu, name);
        if (has_instance(gpu, name) || (name[0] && text_equal(name, gpu->id.uuid)) ||
            (minor >= 0 && text_equal(name, phrase_format("/dev/nvidia%d", minor).text)))
            pci = gpu->id.pci;
    }
    if (!pci.known)
        return error_set(
            err, -ENODEV,
            "no GPU here is \"%s\"; name one by UUID, MIG UUID, PCI address or /dev/nvidiaN", name);
    if (!allocation_has(allocation, pci) && allocation->gpu_count < GPUS_MAX)
        allocation->gpus[allocation->gpu_count++] = pci;
    return 0;
}

static bool is_id(const char *text)
{
    return strlen(text) < JOB_ID_MAX && !text[strspn(text, ID_CHARACTERS)];
}

static int read_allocation(const struct node *node, const json_t *body,
                           struct allocation *ret_allocation, struct error *err)
{
    const char *job = json_get_text(body, "job"), *sluid = json_get_text(body, "sluid");
    const char *account = json_get_text(body, "account");
    const json_t *uid = json_object_get(body, "uid"), *gpus = json_object_get(body, "gpus"), *name;
    struct allocation allocation = {.uid = -1,
                                    .shared = json_is_true(json_object_get(body, "shared"))};
    size_t i;

    if (!job[0] || !is_id(job) || !is_id(sluid))
        return error_set(err, -EINVAL, "a job's ID is a string of 1 to %d letters and digits",
                         JOB_ID_MAX - 1);
    if (strlen(account) >= ACCOUNT_MAX)
        return error_set(err, -EINVAL, "an account's name has at most %d bytes", ACCOUNT_MAX - 1);
    if (gpus && !json_is_array(gpus))
        return error_set(err, -EINVAL, "\"gpus\" must be an array of strings");
    json_array_foreach(gpus, i, name)
        if (add_gpu(node, json_string_value(name) ?: "", &allocation, err) < 0)
            return -ENODEV;
    if (json_is_integer(uid) && json_integer_value(uid) >= 0 &&
        json_integer_value(uid) <= INT32_MAX)
        allocation.uid = (int32_t)json_integer_value(uid);
    TEXT_COPY(allocation.job, job);
    TEXT_COPY(allocation.sluid, sluid);
    TEXT_COPY(allocation.account, account);
    TEXT_COPY(allocation.boot_id, json_get_text(body, "boot_id"));
    allocation.began_wall_ms = json_get_time(body, "began");
    *ret_allocation = allocation;
    return 0;
}

static json_t *allocation_json(const struct allocation *allocation)
{
    json_t *gpus = json_array();

    FOR_EACH_OF(pci, allocation->gpus, allocation->gpu_count)
        json_push(gpus, json_text(pci_text(*pci).text));
    return json_pack("{ss ss ss si sb so ss so}", "job", allocation->job, "sluid",
                     allocation->sluid, "account", allocation->account, "uid", allocation->uid,
                     "shared", allocation->shared, "gpus", gpus, "boot_id", allocation->boot_id,
                     "began", json_time(allocation->began_wall_ms));
}

static void forget(struct watch *watch, struct allocation *allocation)
{
    struct node *node = &watch->node;
    const struct allocation *last = &node->allocations[--node->allocation_count];

    documents_put(watch->documents, COLLECTION, allocation->job, NULL);
    memmove(allocation, allocation + 1, (size_t)(last - allocation) * sizeof(*allocation));
}

/* An epilog can be missed, but a GPU that is given out again has been given back. */
static bool supersedes(const struct allocation *later, const struct allocation *earlier)
{
    FOR_EACH_OF(pci, later->gpus, later->gpu_count)
        if (allocation_has(earlier, *pci) && !(later->shared && earlier->shared))
            return true;
    return text_equal(later->job, earlier->job);
}

static void commit(struct request *request, json_t *reply)
{
    struct node *node = &request->watch->node;

    /* The time up to now is the old tenants', so a job between two samples is booked too. */
    if (node->origin == ORIGIN_WATCHED)
        accounts_advance(request->watch);
    FOR_EACH_OF(gpu, node->gpus, node->gpu_count)
        if (gpu->state == GPU_ANSWERING)
            tenants_update(node, gpu);
    request_commit(request, reply);
}

static void begin_job(struct request *request)
{
    struct watch *watch = request->watch;
    struct node *node = &watch->node;
    struct allocation allocation;
    struct error err;

    int r = node->origin == ORIGIN_WATCHED
                ? read_allocation(node, request->body, &allocation, &err)
                : error_set(&err, -ESRCH, "use is counted only while gpukeeld runs");
    if (r < 0) {
        request_refuse(request, r, "%s", err.message);
        return;
    }
    TEXT_COPY(allocation.boot_id, node->host.boot_id);
    allocation.began_wall_ms = node->now.wall_ms;
    for (size_t i = node->allocation_count; i-- > 0;)
        if (supersedes(&allocation, &node->allocations[i]))
            forget(watch, &node->allocations[i]);
    if (node->allocation_count == ALLOCATIONS_MAX)
        forget(watch, node->allocations);
    *APPEND(node->allocations, node->allocation_count) = allocation;
    documents_put(watch->documents, COLLECTION, allocation.job, allocation_json(&allocation));
    commit(request, allocation_json(&allocation));
}

static void end_job(struct request *request)
{
    struct allocation *allocation =
        allocation_find(&request->watch->node, json_get_text(request->body, "job"));

    if (allocation)
        forget(request->watch, allocation);
    commit(request, json_pack("{sb}", "ended", allocation != NULL));
}

static bool holds_lease(const struct targets *targets, const char *job)
{
    FOR_EACH_OF(target, targets->entries.items, targets->entries.count)
        if (text_equal(target->lease.job, job))
            return true;
    return false;
}

static void list_announced(struct request *request)
{
    const struct watch *watch = request->watch;
    json_t *jobs = json_array();

    FOR_EACH_OF(allocation, watch->node.allocations, watch->node.allocation_count) {
        json_t *job = allocation_json(allocation);

        json_put(job, "leased",
                 json_boolean(holds_lease(&watch->reconciler.targets, allocation->job)));
        json_push(jobs, job);
    }
    request_reply(request, json_pack("{so}", "jobs", jobs));
}

const struct request_route job_routes[] = {
    {"/api/v1/jobs", false, accounts_answer},
    {"/api/v1/jobs/announced", false, list_announced},
    {"/api/v1/jobs/begin", true, begin_job},
    {"/api/v1/jobs/end", true, end_job},
    {0},
};

int allocations_load(struct watch *watch, struct error *err)
{
    AUTO_JSON json_t *all = NULL;
    struct node *node = &watch->node;
    struct allocation allocation;
    const char *job;
    json_t *body;

    int r = documents_load(watch->documents, COLLECTION, &all, err);
    json_object_foreach(all, job, body)
        if (node->allocation_count < ALLOCATIONS_MAX &&
            read_allocation(node, body, &allocation, err) == 0)
            *APPEND(node->allocations, node->allocation_count) = allocation;
        else
            documents_put(watch->documents, COLLECTION, job, NULL);
    return r;
}

void allocations_expire(struct watch *watch)
{
    struct node *node = &watch->node;

    for (size_t i = node->allocation_count; i-- > 0;)
        if (!text_equal(node->allocations[i].boot_id, node->host.boot_id))
            forget(watch, &node->allocations[i]);
}
