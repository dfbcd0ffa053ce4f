#include "cli/slurm/job.h"

#include "base/memory.h"
#include "cli/slurm/numbering.h"

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);

    return value && *value && !text_equal(value, "NoDevFiles");
}

/* Numbers mean different GPUs to different programs, so UUIDs are taken wherever there are some.
 * Numbers in CUDA_VISIBLE_DEVICES come last, since they may count within the job's cgroup. */
static const char *listed_gpus(void)
{
    const char *visible = is_set("CUDA_VISIBLE_DEVICES") ? getenv("CUDA_VISIBLE_DEVICES") : NULL;

    if (visible && (text_after(visible, "GPU-") || text_after(visible, "MIG-")))
        return visible;
    return is_set("SLURM_JOB_GPUS") ? getenv("SLURM_JOB_GPUS") : visible;
}

static bool has_instance(const json_t *gpu, const char *uuid)
{
    const json_t *instance;
    size_t i;

    json_array_foreach(json_object_get(gpu, "mig"), i, instance)
        if (strcasecmp(json_get_text(instance, "uuid"), uuid) == 0)
            return true;
    return false;
}

/* "MIG-GPU-UUID/1/0" is how drivers before 470 name an instance. */
static int find_by_uuid(const json_t *gpus, const char *name, struct job *job)
{
    const char *parent = text_after(name, "MIG-") ?: name;
    const size_t length = strcspn(parent, "/");
    const json_t *gpu;
    size_t i;

    job->shared |= parent != name;
    json_array_foreach(gpus, i, gpu) {
        const char *uuid = json_get_text(gpu, "uuid");
        if (has_instance(gpu, name) ||
            (strlen(uuid) == length && strncasecmp(uuid, parent, length) == 0))
            return (int)i;
    }
    return -ENOENT;
}

static int find_by_number(const json_t *gpus, const struct numbering *numbering, int64_t number)
{
    const json_t *gpu;
    size_t i;

    json_array_foreach(gpus, i, gpu)
        if (json_array_size(json_object_get(gpu, "mig")) > 0)
            return -ENOTSUP; /* then Slurm counts instances */
    return numbering_find(numbering, gpus, number);
}

/* A GPU that was lost before it was ever read has no name to be found by, so it may be the one. */
static bool add_nameless(const json_t *gpus, const char *name, struct gpu_set *set)
{
    const bool sliced = text_after(name, "MIG-");
    const json_t *gpu;
    bool found = false;
    size_t i;

    json_array_foreach(gpus, i, gpu)
        if (!json_says(gpu, "state", "answering") &&
            !json_get_flag(json_object_get(gpu, "admission"), "resumes") &&
            (sliced || json_is_null(json_object_get(gpu, "minor")))) {
            gpu_set_add(set, i);
            found = true;
        }
    return found;
}

static void add_gpu(struct hook *hook, const struct numbering *numbering, const char *name,
                    struct job *job)
{
    const json_t *gpus = json_object_get(hook->report, "gpus");
    int64_t number;

    const bool numbered = text_to_integer(name, 10, &number) == 0;
    const int position =
        numbered ? find_by_number(gpus, numbering, number) : find_by_uuid(gpus, name, job);

    job->guessed |= numbered && numbering->doubt.message[0];
    if (position >= 0) {
        gpu_set_add(&job->gpus, (size_t)position);
    } else if (position == -ENOTSUP || !add_nameless(gpus, name, &job->gpus)) {
        AUTO_FREE char *why =
            xasprintf("Slurm's GPU %.60s is none of this node's; %s", name,
                      position == -ENOTSUP ? "under MIG it must give UUIDs, as with AutoDetect=nvml"
                                           : "compare gres.conf with gpu-order in [slurm]");
        hook_give_up(hook, why);
        /* The driver lists every GPU, so this one has been retired or taken out. */
        hook->result->refuses |= hook->gives_gpus && position == -ENOENT &&
                                 !text_after(name, "MIG-") &&
                                 json_says(json_object_get(hook->report, "driver"), "state", "up");
    }
}

bool job_read(struct hook *hook, struct job *ret_job)
{
    struct job job = {getenv("SLURM_JOB_ID"), -1, .shared = hook->config.slurm.shared_gpus};
    const char *listed = listed_gpus();
    int64_t uid;

    if (!job.id) {
        hook_give_up(hook, "SLURM_JOB_ID is not set; this command is for slurmd to run");
        return false;
    }
    if (!listed || hook_read_report(hook) < 0)
        return false;
    if (text_to_integer(getenv("SLURM_JOB_UID") ?: "", 10, &uid) == 0 && uid <= INT32_MAX)
        job.uid = (int32_t)uid;
    job.shared |= is_set("SLURM_SHARDS_ON_NODE") || is_set("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");

    const struct numbering numbering = numbering_read(hook);
    AUTO_FREE char *copy = xstrdup(listed);
    for (char *rest = copy, *name; (name = strsep(&rest, ", "));)
        if (*name)
            add_gpu(hook, &numbering, name, &job);
    if (job.guessed)
        hook_say(hook, "judging all GPUs, since %s; set gpu-order in [slurm]",
                 numbering.doubt.message);
    *ret_job = job;
    return true;
}

json_t *job_addresses(const struct hook *hook, const struct job *job)
{
    json_t *addresses = json_array(), *gpu;
    size_t i;

    json_array_foreach(json_object_get(hook->report, "gpus"), i, gpu)
        if (gpu_set_has(&job->gpus, i))
            json_push(addresses, json_text(json_get_text(gpu, "pci")));
    return addresses;
}
