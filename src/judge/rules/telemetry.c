/* telemetry.c - whether what we know is fresh and whole. */
#include "judge/rules/families.h"
#include "judge/rules/readings.h"

/* A reading that was missed for no longer than this does not spoil a saved run of hours. */
#define GLITCH_MS (10 * SECOND_MS)

#define ERRORS_ADVICE \
    "Look for an Xid in the kernel log; if the errors stay, reset the GPU when it is idle"

/* The probe still reports on a struggling GPU that it leaves alone, but with stale readings. */
static bool is_late(const struct gpu *gpu)
{
    return gpu->state == GPU_WAITING || (gpu->state == GPU_ANSWERING &&
                                         gpu->readings[SIGNAL_MEMORY_USED].state == READING_STALE);
}

static void judge_stale(struct judgement *judgement)
{
    const struct node *node = judgement->node;
    const struct failed_call *call = &node->driver.failure;
    AUTO_BUFFER struct buffer names = {0};
    struct gpu_set late = {0};
    bool all_spared = true;

    FOR_EACH_OF(gpu, node->gpus, node->gpu_count) {
        if (node->driver.state != DRIVER_UP || !is_late(gpu))
            continue;
        all_spared &= gpu->state == GPU_ANSWERING;
        gpu_set_add(&late, node_position(node, gpu));
        rule_skip(judgement, gpu, "all readings", reading_absence(READING_STALE));
    }
    if (gpu_set_count(&late) == 0)
        return;

    struct finding *finding =
        rule_raise(judgement, NULL, SEVERITY_WARN, BLAME_DRIVER, ACTION_NONE, "Readings are late");
    finding->blinds = true;
    if (call->name[0]) {
        finding_write(&finding->summary, "Readings are late: %s has not returned for %s",
                      call->name, duration_text(node->now.steady_ms - call->since_ms).text);
    } else if (all_spared) { /* which is no concern of jobs on the other GPUs */
        finding->gpus = late;
        gpu_set_describe(&late, node, &names);
        finding_write(&finding->summary,
                      "Readings are late: a struggling GPU is asked less often (%s)", names.data);
        finding_write(&finding->next,
                      "See to that GPU's other findings, if it has any. It is asked "
                      "again within a minute.");
    }
}

/* What any GPU can tell. A driver that gives none of it does not reach the GPU. */
static const enum signal vital_signals[] = {SIGNAL_TEMPERATURE, SIGNAL_POWER, SIGNAL_MEMORY_USED,
                                            SIGNAL_UTILIZATION};

/* GPM fails on sound GPUs, as DCGM's users report, and so does listing MIG devices while they
 * change. */
static bool is_extra(int signal)
{
    return (signal >= SIGNAL_SM_ACTIVE && signal <= SIGNAL_NVLINK_RECEIVE) ||
           signal == SIGNAL_MIG_INSTANCES;
}

static bool has_failed(const struct gpu *gpu, int signal)
{
    return gpu->readings[signal].state == READING_FAILED;
}

/* nvidia-smi's table has no room for "GPU requires reset". This is how it shows such a GPU, often
 * beside a temperature and a memory use that the driver still remembers. */
static bool looks_wedged(const struct gpu *gpu)
{
    return (has_failed(gpu, SIGNAL_MIG_ENABLED) || has_failed(gpu, SIGNAL_PERFORMANCE_STATE)) &&
           (has_failed(gpu, SIGNAL_FAN_SPEED) || has_failed(gpu, SIGNAL_TEMPERATURE));
}

static void cite_failed(struct finding *finding, const struct gpu *gpu)
{
    AUTO_BUFFER struct buffer names = {0};

    for (int signal = 0; signal < SIGNAL_COUNT; signal++)
        if (has_failed(gpu, signal) && !is_extra(signal)) {
            buffer_separate(&names, ", ");
            buffer_add(&names, signals[signal].name);
        }
    finding_cite(finding, "errors in place of %s", buffer_text(&names));
}

static void raise_wedged(struct judgement *judgement, const struct gpu *gpu)
{
    struct finding *finding = rule_raise(
        judgement, gpu, SEVERITY_FAIL, BLAME_UNCLEAR, ACTION_RESET_GPU,
        "%s cannot tell its own state, as happens when it needs a reset", gpu_name(gpu).text);

    cite_failed(finding, gpu);
    advise_reset(judgement, finding, gpu, "Save the kernel log, then stop its jobs and reset it");
}

static void judge_errors(struct judgement *judgement, const struct gpu *gpu)
{
    /* Live, the driver names the error and the recovery that it wants. */
    if (!node_is_live(judgement->node) && looks_wedged(gpu)) {
        raise_wedged(judgement, gpu);
        return;
    }

    size_t vital_valid = 0, vital_failed = 0, vital_denied = 0, failed = 0;
    const char *first_failed = NULL;

    FOR_EACH(signal, vital_signals) {
        vital_valid += reading_valid(gpu->readings[*signal]);
        vital_failed += gpu->readings[*signal].state == READING_FAILED;
        vital_denied += gpu->readings[*signal].state == READING_DENIED;
    }
    for (int signal = 0; signal < SIGNAL_COUNT; signal++)
        if (gpu->readings[signal].state == READING_FAILED && !is_extra(signal) && failed++ == 0)
            first_failed = signals[signal].name;

    /* nvidia-smi prints "Unknown Error" for minor fields of healthy cards. */
    bool blind = vital_valid == 0 && vital_failed + vital_denied > 0;
    bool fan = has_failed(gpu, SIGNAL_FAN_SPEED);
    if (!blind && !fan && (node_is_live(judgement->node) ? failed : vital_failed) == 0)
        return;

    struct finding *finding;
    if (failed == 0) {
        finding = rule_raise(judgement, gpu, SEVERITY_WARN, BLAME_CONFIGURATION, ACTION_FIX_CONFIG,
                             "%s may not be read by this user", gpu_name(gpu).text);
        finding_write(&finding->next, "Run gpukeel as root, or with CAP_SYS_ADMIN.");
    } else {
        finding = rule_raise(judgement, gpu, SEVERITY_WARN, BLAME_UNCLEAR, ACTION_INSPECT,
                             "%s answers with errors: %s%s cannot be read", gpu_name(gpu).text,
                             first_failed,
                             failed > 1 ? phrase_format(" and %zu more", failed - 1).text : "");
        advise_reset(judgement, finding, gpu, ERRORS_ADVICE);
        if (fan && failed == 1)
            finding_write(&finding->next, "Check that the card's fans turn and are plugged in.");
    }
    finding->blinds = blind;
    if (!blind && !node_is_live(judgement->node))
        finding->hold_ms = GLITCH_MS;
    if (gpu->failure.name[0])
        finding_cite(finding, "%s: %s", gpu->failure.name, gpu->failure.error);
    if (failed > 1)
        cite_failed(finding, gpu);
}

static void judge_dcgm(struct judgement *judgement)
{
    const struct service *dcgm = &judgement->node->host.dcgm;

    /* DCGM holds the GPUs too, so it is stopped for maintenance. */
    if (dcgm->installed != ANSWER_YES || judgement->node->release.active)
        return;
    if (dcgm->running == ANSWER_NO && dcgm->enabled == ANSWER_YES && !rule_in_grace(judgement))
        rule_raise(judgement, NULL, SEVERITY_WARN, BLAME_CONFIGURATION, ACTION_FIX_CONFIG,
                   "DCGM's host engine is enabled but not running");
    else if (dcgm->answering == ANSWER_NO)
        rule_raise(judgement, NULL, SEVERITY_WARN, BLAME_CONFIGURATION, ACTION_FIX_CONFIG,
                   "DCGM's host engine is running but does not answer within %s",
                   duration_text(rule_threshold_ms(judgement, THRESHOLD_DCGM_TIMEOUT)).text);
    else if (dcgm->running != ANSWER_NO && dcgm->answering == ANSWER_UNKNOWN)
        rule_skip(judgement, NULL, "whether DCGM answers",
                  "needs the agent, dcgmi and a view of the host's processes");
}

static void judge_store(struct judgement *judgement)
{
    const struct node *node = judgement->node;

    if (node->origin == ORIGIN_WATCHED && node->store_error[0])
        finding_cite(
            rule_raise(judgement, NULL, SEVERITY_WARN, BLAME_CONFIGURATION, ACTION_FIX_CONFIG,
                       "The store cannot be used, so nothing is remembered across a restart"),
            "%s", node->store_error);
    else if (node_is_live(node) && node->origin != ORIGIN_WATCHED &&
             !node->remembered_since_wall_ms)
        rule_skip(judgement, NULL, "history and earlier incidents",
                  node->store_error[0] ? node->store_error : "no agent has run here");
}

static void judge_routes(struct judgement *judgement)
{
    const struct node *node = judgement->node;
    AUTO_BUFFER struct buffer names = {0};

    FOR_EACH_OF(delivery, node->deliveries, node->delivery_count)
        if (delivery->error[0]) {
            buffer_separate(&names, ", ");
            buffer_add(&names, delivery->name);
        }
    if (names.length == 0)
        return;
    struct finding *finding =
        rule_raise(judgement, NULL, SEVERITY_INFO, BLAME_CONFIGURATION, ACTION_NONE,
                   "gpukeel cannot get through to %s", names.data);
    FOR_EACH_OF(delivery, node->deliveries, node->delivery_count)
        if (delivery->error[0])
            finding_cite(finding, "%s: %s", delivery->name, delivery->error);
}

static void judge_incomplete(struct judgement *judgement)
{
    const struct node *node = judgement->node;

    if (node->incomplete[0])
        rule_raise(judgement, NULL, SEVERITY_INFO, BLAME_UNCLEAR, ACTION_NONE, "%s",
                   node->incomplete)
            ->blinds = true;
}

const struct rule telemetry_rules[] = {
    {
        .name = "stale",
        .meaning = "Three samples in a row were missed, or a struggling GPU is being left alone."
                   " The old readings are withdrawn and the "
                   "verdict is unknown.",
        .source = "interval in the config file",
        .next = "Wait a few seconds: either the call returns, or it is reported as a hang.",
        .runbook = "gpukeel_nvml_call_seconds_total shows which calls are slow. Many copies of "
                   "nvidia-smi at once can hold the driver's lock for seconds.",
        .clears = "With the next sample.",
        .fleeting = true,
        .judge_node = judge_stale,
    },
    {
        .name = "gpu-errors",
        .meaning = "The driver returns an error, other than \"not supported\", for readings of "
                   "this GPU; nvidia-smi shows ERR! or Unknown Error. A warning, and the verdict "
                   "is unknown if temperature, power, memory and utilisation all fail. In a saved "
                   "file only those four and the fan count, and a GPU fails if its performance "
                   "state or MIG mode is unreadable along with its fan or temperature.",
        .source = "NVML's return codes",
        .next = ERRORS_ADVICE ": " RESET_ADVICE,
        .runbook = "Errors on every reading usually come before a GPU falls off the bus or its "
                   "firmware times out.",
        .judge_gpu = judge_errors,
    },
    {
        .name = "dcgm",
        .meaning = "DCGM is installed, and its host engine is down although enabled, or does not "
                   "answer `dcgmi discovery --list` in time. A warning: whatever reads from it may "
                   "be showing old values. gpukeel itself does not need it.",
        .source = "the process list and dcgmi",
        .next = "Run `systemctl restart nvidia-dcgm`.",
        .runbook = "After an Xid 119 DCGM stops polling the driver until it is restarted.",
        .clears = "When it answers again.",
        .thresholds = {THRESHOLD_DCGM_TIMEOUT},
        .judge_node = judge_dcgm,
    },
    {
        .name = "store",
        .meaning = "The agent cannot open or write its store. A warning: it goes on watching, but "
                   "incidents and settings will not outlive it.",
        .source = "SQLite",
        .next = "Free space in the state directory or mend its permissions. If gpukeel.db is "
                "corrupt or too new, move it aside and restart the agent.",
        .runbook = "What could not be written is kept in memory and written as soon as the disk "
                   "allows. A corrupt or newer file is never overwritten.",
        .clears = "When a write succeeds.",
        .fleeting = true,
        .judge_node = judge_store,
    },
    {
        .name = "route",
        .meaning = "The last try to reach a receiver of notifications, the Kubernetes API or the "
                   "kubelet failed. For information only: it says nothing of the GPUs.",
        .source = "the courier",
        .next = "`gpukeel notify` says why, and `gpukeel notify test` tries at once.",
        .runbook = "Messages wait in the store, and are tried again after up to five minutes.",
        .clears = "When a try succeeds.",
        .fleeting = true,
        .judge_node = judge_routes,
    },
    {
        .name = "incomplete",
        .meaning = "A saved file cannot be read, is of no known kind, or is cut off. What it does "
                   "hold is judged, but the verdict is unknown unless that fails.",
        .source = "the file",
        .next = "Save it again, whole.",
        .runbook = "`gpukeel diagnose --help` lists the kinds of file that are understood.",
        .clears = "With a whole file.",
        .judge_node = judge_incomplete,
    },
    {0},
};
