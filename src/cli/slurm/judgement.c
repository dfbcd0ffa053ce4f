/* From a report to a hook's verdict, and to a reason that fits `sinfo -R`. */
#include "cli/slurm/hook.h"

#define SUMMARY_MAX 120

bool finding_touches(const json_t *finding, const struct gpu_set *gpus)
{
    const json_t *positions = json_object_get(finding, "gpus"), *position;
    size_t i;

    json_array_foreach(positions, i, position)
        if (!gpus || gpu_set_has(gpus, (size_t)json_integer_value(position)))
            return true;
    return json_array_size(positions) == 0;
}

/* A hang only warns at first. But a job that starts on it hangs too, and cannot be killed. On a
 * driver that is merely blocked, the job waits and then runs. */
static bool fails(const struct hook *hook, const json_t *finding)
{
    const char *rule = json_get_text(finding, "rule");

    return json_says(finding, "severity", "fail") ||
           ((text_equal(rule, "driver-hung") || text_equal(rule, "gpu-hung")) &&
            !policy_override(&hook->config.policy, rule));
}

static void describe(const struct hook *hook, const json_t *finding, char ret_text[REASON_MAX])
{
    const json_t *positions = json_object_get(finding, "gpus");
    const json_t *gpu = json_array_get(json_object_get(hook->report, "gpus"),
                                       (size_t)json_integer_value(json_array_get(positions, 0)));
    const char *pci = json_array_size(positions) == 1 ? json_get_text(gpu, "pci") : "";
    const char *summary = json_get_text(finding, "summary");
    const long long incident = json_get_integer(finding, "incident");

    text_format(ret_text, REASON_MAX, "%.*s%s%s%s; action: %s%s", SUMMARY_MAX, summary,
                strlen(summary) > SUMMARY_MAX ? "..." : "", *pci ? "; " : "", pci,
                json_get_text(finding, "action"),
                incident ? phrase_format("; inc-%lld", incident).text : "");
}

static bool is_unread(const struct hook *hook, const struct gpu_set *gpus)
{
    const json_t *gpu;
    size_t i;

    if (!json_says(hook->report, "verdict", "unknown"))
        return false;
    json_array_foreach(json_object_get(hook->report, "gpus"), i, gpu)
        if (json_says(gpu, "verdict", "unknown") && gpus && gpu_set_has(gpus, i))
            return true;
    return !gpus || !json_says(json_object_get(hook->report, "driver"), "state", "up");
}

static void note(struct hook *hook, enum verdict verdict, const char *text)
{
    struct hook_result *result = hook->result;

    hook_say(hook, "%s: %s", verdict_names[verdict], text);
    if (result->verdict == VERDICT_FAIL || (result->verdict && verdict != VERDICT_FAIL))
        return;
    result->verdict = verdict;
    if (verdict != VERDICT_WARN)
        TEXT_COPY(result->reason, text);
}

void hook_judge(struct hook *hook, const struct gpu_set *gpus)
{
    const enum verdict milder = is_unread(hook, gpus) ? VERDICT_UNKNOWN : VERDICT_WARN;
    char text[REASON_MAX];
    const json_t *finding;
    size_t i;

    json_array_foreach(json_object_get(hook->report, "findings"), i, finding) {
        if (json_says(finding, "severity", "info") || !finding_touches(finding, gpus))
            continue;
        describe(hook, finding, text);
        note(hook, fails(hook, finding) ? VERDICT_FAIL : milder, text);
    }
    if (milder == VERDICT_UNKNOWN && hook->result->verdict == VERDICT_OK)
        note(hook, milder, "the driver has not answered yet");
}
