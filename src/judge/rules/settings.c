/* Whether the GPUs have the settings that their owner chose. */
#include "judge/rules/families.h"

/* Longer than a repair takes, so that one which works opens no incident. */
#define REPAIR_MS (3 * SECOND_MS)

typedef bool holding_test(const struct judgement *judgement, const struct holding *holding);

/* The holdings that one rule is about. A reload undoes every GPU's settings at once, which is one
 * incident, so GPUs with the same story share a line of evidence. */
struct account {
    struct gpu_set gpus;
    bool settings[SETTING_COUNT];
    struct phrase cause; /* if they all have the same */
    struct story {
        struct buffer text;
        struct gpu_set gpus;
    } stories[EVIDENCE_MAX];
};

static void account_free(struct account *account)
{
    FOR_EACH(story, account->stories)
        buffer_free(&story->text);
}

static void tell(const struct holding *holding, const struct node *node, const struct gpu *gpu,
                 struct buffer *text)
{
    const enum setting setting = holding->setting;
    const bool repaired = holding_is_met(holding->state) && holding->drift.repaired_ms;
    const struct phrase found =
        setting_text(setting, repaired ? holding->drift.found : setting_current(gpu, setting));
    const struct phrase cause = holding_cause(holding, node, gpu);
    AUTO_BUFFER struct buffer why = {0};

    holding_explain(holding, node, gpu, &why);
    if (repaired && !why.length)
        buffer_printf(&why, "%s %s", cause.text[0] ? "after" : "noticed at",
                      cause.text[0] ? cause.text : time_text(holding->drift.wall_ms).text);
    buffer_printf(text, "%s: target %s (%s)%s%s%s%s", settings[setting].name,
                  setting_text(setting, holding->wanted).text, holding->origin,
                  found.text[0] ? ", found " : "", found.text, why.length ? "; " : "",
                  buffer_text(&why));
}

static void account_add(struct account *account, const struct holding *holding,
                        const struct node *node, const struct gpu *gpu)
{
    const bool has_cause =
        !holding->contested && !holding->refusal && holding->state != HOLDING_PENDING;
    const struct phrase cause = has_cause ? holding_cause(holding, node, gpu) : (struct phrase){""};
    AUTO_BUFFER struct buffer text = {0};

    if (gpu_set_count(&account->gpus) == 0)
        account->cause = cause;
    else if (!text_equal(account->cause.text, cause.text))
        account->cause = (struct phrase){""};
    gpu_set_add(&account->gpus, node_position(node, gpu));
    account->settings[holding->setting] = true;

    tell(holding, node, gpu, &text);
    FOR_EACH(story, account->stories) {
        if (!story->text.length)
            buffer_add(&story->text, text.data);
        if (text_equal(story->text.data, text.data)) {
            gpu_set_add(&story->gpus, node_position(node, gpu));
            return;
        }
    }
}

/* "GPUs 0-7: power-limit, clocks WHAT after the reboot at TIME" */
static void account_write(const struct account *account, const struct node *node, const char *what,
                          struct finding *finding)
{
    AUTO_BUFFER struct buffer gpus = {0}, names = {0};

    finding->gpus = account->gpus;
    gpu_set_describe(&account->gpus, node, &gpus);
    FOR_EACH_SETTING(setting)
        if (account->settings[setting])
            buffer_printf(&names, "%s%s", names.length ? ", " : "", settings[setting].name);
    finding_write(&finding->summary, "%s: %s %s%s%s", gpus.data, names.data, what,
                  account->cause.text[0] ? " after " : "", account->cause.text);

    FOR_EACH(story, account->stories) {
        buffer_truncate(&gpus, 0);
        gpu_set_describe(&story->gpus, node, &gpus);
        if (story->text.length)
            finding_cite(finding, "%s %s", gpus.data, story->text.data);
    }
}

/* One finding for all the holdings that pass the test. A warning waits for the repair. */
static void raise_for(struct judgement *judgement, holding_test *test, enum severity severity,
                      enum action action, const char *what)
{
    const struct node *node = judgement->node;
    AUTO(account_free) struct account account = {0};

    FOR_EACH_OF(holding, node->holdings, node->holding_count) {
        const struct gpu *gpu =
            test(judgement, holding) ? node_gpu_by_uuid(node, holding->uuid) : NULL;
        if (gpu && gpu->state == GPU_ANSWERING)
            account_add(&account, holding, node, gpu);
    }
    if (gpu_set_count(&account.gpus) == 0)
        return;

    struct finding *finding =
        rule_raise(judgement, NULL, severity, BLAME_CONFIGURATION, action, "%s", what);
    account_write(&account, node, what, finding);
    finding->hold_ms = severity > SEVERITY_INFO ? REPAIR_MS : 0;
}

static bool is_drifted(const struct judgement *judgement, const struct holding *holding)
{
    return holding->state == HOLDING_DRIFTED && !holding->contested;
}

static bool was_repaired(const struct judgement *judgement, const struct holding *holding)
{
    return holding->repairs && holding->drift.held_wall_ms && holding_is_met(holding->state) &&
           !holding->contested &&
           judgement->node->now.steady_ms - holding->drift.repaired_ms <
               rule_threshold_ms(judgement, THRESHOLD_QUIET);
}

static void judge_drift(struct judgement *judgement)
{
    raise_for(judgement, is_drifted, SEVERITY_WARN, ACTION_FIX_CONFIG, "not at the target");
}

static void judge_repaired(struct judgement *judgement)
{
    raise_for(judgement, was_repaired, SEVERITY_INFO, ACTION_NONE, "had to be put back");
}

static bool is_contested(const struct judgement *judgement, const struct holding *holding)
{
    return holding->contested;
}

static void judge_rival(struct judgement *judgement)
{
    raise_for(judgement, is_contested, SEVERITY_WARN, ACTION_FIX_CONFIG,
              "changed again and again by another program");
}

static bool has_failed(const struct judgement *judgement, const struct holding *holding)
{
    return holding->state == HOLDING_FAILED;
}

static void judge_failed(struct judgement *judgement)
{
    raise_for(judgement, has_failed, SEVERITY_WARN, ACTION_FIX_CONFIG,
              "cannot be set to the target");
}

static bool is_pending(const struct judgement *judgement, const struct holding *holding)
{
    return holding->state == HOLDING_PENDING;
}

static void judge_pending(struct judgement *judgement)
{
    raise_for(judgement, is_pending, SEVERITY_WARN, ACTION_REBOOT,
              "will reach the target only after a reboot");
}

static bool is_unsupported(const struct judgement *judgement, const struct holding *holding)
{
    return holding->state == HOLDING_UNSUPPORTED || holding->state == HOLDING_KEPT_OPEN;
}

static void judge_unsupported(struct judgement *judgement)
{
    raise_for(judgement, is_unsupported, SEVERITY_INFO, ACTION_NONE, "not supported");
}

static void judge_config(struct judgement *judgement)
{
    if (!judgement->node->config_fault[0])
        return;
    finding_cite(rule_raise(judgement, NULL, SEVERITY_WARN, BLAME_CONFIGURATION, ACTION_FIX_CONFIG,
                            "The config file is invalid, so the last good one is in use"),
                 "%s", judgement->node->config_fault);
}

const struct rule setting_rules[] = {
    {
        .name = "drift",
        .meaning = "A setting is not at its target and has not been repaired. A warning, which "
                   "names the reboot, driver reload, resume or reset that came before.",
        .source = "the site's targets",
        .next = "Run `sudo gpukeel config enforce`.",
        .runbook = "Drift stays when no agent runs, when repair-drift is off, for ECC and MIG, and "
                   "for the compute mode of a busy GPU. If the new value is the right one, make it "
                   "the target with `gpukeel config set`.",
        .clearing = CLEARS_WHEN_GONE,
        .clears = "When the setting is at its target, or has none.",
        .judge_node = judge_drift,
    },
    {
        .name = "drift-repaired",
        .meaning = "A setting left its target, and the agent put it back. For information only.",
        .source = "the site's targets",
        .next = "Nothing; `gpukeel config log` has the details.",
        .runbook = "The driver forgets most settings at a reboot, reload or reset. With none of "
                   "those before it, someone else changed the setting.",
        .clearing = CLEARS_WHEN_GONE,
        .clears = "After the quiet period.",
        .thresholds = {THRESHOLD_QUIET},
        .judge_node = judge_repaired,
    },
    {
        .name = "rival-writer",
        .meaning = "Something else keeps changing a setting, and the agent has stopped changing it "
                   "back. A warning.",
        .source = "gpukeel's choice",
        .next = "Find and stop the other writer, then run `sudo gpukeel config enforce`.",
        .runbook = "Look for nvidia-smi in prologs, epilogs, timers and DaemonSets, and for a DCGM "
                   "configuration. A job that needs other settings can take a lease with `gpukeel "
                   "config set --job`.",
        .clearing = CLEARS_WHEN_GONE,
        .clears = "When the target is enforced again, or has held for the window.",
        .thresholds = {THRESHOLD_RIVAL_REPAIRS, THRESHOLD_RIVAL_WINDOW},
        .judge_node = judge_rival,
    },
    {
        .name = "setting-failed",
        .meaning = "A target is impossible on this GPU, or the driver refuses it. A warning.",
        .source = "the site's targets",
        .next = "Compare the target with `gpukeel config limits`, and correct it.",
        .runbook = "The evidence has the driver's answer. Setters need root. In a mixed fleet, "
                   "choose GPUs by model, or give the power limit as a percentage.",
        .clearing = CLEARS_WHEN_GONE,
        .clears = "When the setting is at its target, or has none.",
        .judge_node = judge_failed,
    },
    {
        .name = "setting-pending",
        .meaning =
            "ECC or MIG mode has been set to its target, but is not in effect yet. A warning.",
        .source = "nvml.h",
        .next = "Reboot the node when it is convenient.",
        .runbook = "A GPU reset may do for MIG, but in a virtual machine a reset can seem to work "
                   "and change nothing.",
        .clearing = CLEARS_WHEN_GONE,
        .clears = "When the mode is in effect.",
        .judge_node = judge_pending,
    },
    {
        .name = "setting-unsupported",
        .meaning = "This GPU or driver lacks a setting that has a target. The other settings "
                   "apply. For information only.",
        .source = "the driver's answer",
        .next = "Drop the target for this GPU, or leave it.",
        .runbook = "Where a laptop refuses a power limit, a clock lock bounds the power instead. "
                   "For persistence the agent stands in, by keeping the GPU open.",
        .clearing = CLEARS_WHEN_GONE,
        .clears = "When the target is dropped.",
        .judge_node = judge_unsupported,
    },
    {
        .name = "config-invalid",
        .meaning =
            "The config file has an error, and gpukeel runs on the last good one. A warning.",
        .source = "gpukeel's choice",
        .next = "Correct the file, try it with `gpukeel config check`, and send gpukeeld a SIGHUP.",
        .runbook = "The evidence names the file and line. The last good configuration is kept in "
                   "the state directory, so a restart is safe.",
        .clearing = CLEARS_WHEN_GONE,
        .clears = "When a valid file is loaded.",
        .judge_node = judge_config,
    },
    {0},
};
