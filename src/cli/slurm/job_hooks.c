/* The prolog and the epilog. Neither calls Slurm's controller, which would not scale. */
#include "base/clock.h"
#include "cli/slurm/job.h"

static json_t *ask_announced(struct hook *hook)
{
    return hook_ask(hook, "list the running jobs", "/api/v1/jobs/announced", NULL);
}

static bool overlap(const json_t *some, const json_t *others)
{
    for (size_t i = 0; i < json_array_size(some); i++)
        for (size_t j = 0; j < json_array_size(others); j++)
            if (json_equal(json_array_get(some, i), json_array_get(others, j)))
                return true;
    return false;
}

/* A lease is only given on a job's own GPUs, so whoever held one on ours has gone. */
static void make_up_for_missed_epilogs(struct hook *hook, const struct job *job,
                                       const json_t *addresses)
{
    AUTO_JSON json_t *announced = ask_announced(hook);
    const json_t *other;
    size_t i;

    json_array_foreach(json_object_get(announced, "jobs"), i, other) {
        const char *id = json_get_text(other, "job");

        if (!json_get_flag(other, "leased") ||
            !(text_equal(id, job->id) || overlap(json_object_get(other, "gpus"), addresses)))
            continue;
        hook_say(hook, "job %s ended without its epilog", id);
        job_restore_settings(hook, id);
    }
}

void prolog_work(struct hook *hook)
{
    struct job job;

    hook->gives_gpus = true;
    if (!job_read(hook, &job))
        return;
    hook_judge(hook, job.guessed ? NULL : &job.gpus);
    if (hook->result->refuses && hook->result->drain)
        return;

    AUTO_JSON json_t *addresses = job_addresses(hook, &job);
    make_up_for_missed_epilogs(hook, &job, addresses);
    AUTO_JSON json_t *begun =
        hook_ask(hook, "announce the job", "/api/v1/jobs/begin",
                 json_pack("{so so so si sb sO}", "job", json_text(job.id), "sluid",
                           json_text(getenv("SLURM_JOB_SLUID")), "account",
                           json_text(getenv("SLURM_JOB_ACCOUNT")), "uid", job.uid, "shared",
                           job.shared, "gpus", addresses));
    if (begun || hook->agent != AGENT_ANSWERS) /* or nobody would know to end the lease */
        job_lease_settings(hook, &job);
}

static json_t *find_job(const json_t *entries, const char *id)
{
    json_t *entry;
    size_t i;

    json_array_foreach(entries, i, entry)
        if (json_says(entry, "job", id))
            return entry;
    return NULL;
}

static void add_usage(struct buffer *out, const json_t *row)
{
    const json_t *busy = json_object_get(row, "busy_gpu_hours");
    const json_t *energy = json_object_get(row, "energy_kwh");
    const double hours = json_get_number(row, "gpu_hours");
    const double throttled = json_get_number(row, "throttled_gpu_hours");
    const double bytes = json_get_number(row, "peak_memory_bytes");
    const double kwh = json_number_value(energy);

    if (json_is_number(energy))
        buffer_printf(out, kwh < 1 ? ", %.1f Wh" : ", %.1f kWh", kwh < 1 ? kwh * 1000 : kwh);
    if (json_is_number(busy) && hours > 0)
        buffer_printf(out, ", %.0f%% busy", 100 * json_number_value(busy) / hours);
    if (throttled > 0 && hours > 0)
        buffer_printf(out, ", %.0f%% throttled", 100 * throttled / hours);
    if (bytes > 0)
        buffer_printf(out, ", at most %.1f GiB a GPU", bytes / (1 << 30));
}

/* They are no fault of the node's, so the judgement passes over them. */
static void say_own_faults(struct hook *hook, const struct job *job, int64_t began_ms)
{
    const json_t *finding;
    size_t i;

    json_array_foreach(json_object_get(hook->report, "findings"), i, finding)
        if (json_says(finding, "blame", "application") && json_says(finding, "severity", "info") &&
            json_get_time(finding, "last") >= began_ms && finding_touches(finding, &job->gpus))
            hook_say(hook, "%s (no node action)", json_get_text(finding, "summary"));
}

static void summarise(struct hook *hook, const struct job *job, const json_t *announcement)
{
    const int64_t began_ms = json_get_time(announcement, "began");
    const size_t count = gpu_set_count(&job->gpus);
    AUTO_BUFFER struct buffer line = {0};

    buffer_printf(&line, "job %s: %zu GPU%s", job->id, count, text_plural(count));
    if (began_ms) {
        /* Use is stored by the minute, and a row that is cut would count only in part. */
        AUTO_JSON json_t *bill =
            hook_ask(hook, "sum up the job", "/api/v1/jobs",
                     json_pack("{ss so}", "by", "job", "since", json_time(began_ms - MINUTE_MS)));
        buffer_printf(&line, ", %s", duration_text(MAX(clock_now().wall_ms - began_ms, 0)).text);
        add_usage(&line, find_job(json_object_get(bill, "rows"), job->id));
    }
    hook_say(hook, "%s", line.data);
    if (began_ms)
        say_own_faults(hook, job, began_ms);
}

void epilog_work(struct hook *hook)
{
    struct job job;

    if (!job_read(hook, &job))
        return;
    hook_judge(hook, job.guessed ? NULL : &job.gpus);

    AUTO_JSON json_t *announced = ask_announced(hook);
    const json_t *announcement = find_job(json_object_get(announced, "jobs"), job.id);
    summarise(hook, &job, announcement);
    job_find_leftovers(hook, &job);
    if (json_get_flag(announcement, "leased"))
        job_restore_settings(hook, job.id);
    if (announcement || hook->agent == AGENT_SLOW)
        json_decref(
            hook_ask(hook, "end the job", "/api/v1/jobs/end", json_pack("{ss}", "job", job.id)));
}
