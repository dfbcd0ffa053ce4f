/* jobs.c - bills, and the jobs that a scheduler announces. */
#include "watch/allocations.h"
#include "watch/routes/routes.h"

static void commit(struct request *request, json_t *reply)
{
    struct node *node = &request->watch->node;

    /* The time up to now is the old tenants', so a job between two samples is counted too. */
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

    int r = allocation_from_json(node, request->body, &allocation, &err);
    if (r < 0) {
        request_refuse(request, r, "%s", err.message);
        return;
    }
    allocations_begin(watch, &allocation);
    commit(request, allocation_to_json(&allocation));
}

static void end_job(struct request *request)
{
    struct node *node = &request->watch->node;
    struct allocation *allocation = allocation_find(node, json_get_text(request->body, "job"));

    if (allocation) {
        FOR_EACH_OF(gpu, node->gpus, node->gpu_count)
            if (gpu->state != GPU_ANSWERING)
                tenants_remove_job(gpu, allocation->job);
        allocations_end(request->watch, allocation);
    }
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
        if (accounts_are_private(request) && allocation->uid != (int64_t)request->caller.uid)
            continue;
        json_t *job = allocation_to_json(allocation);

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
