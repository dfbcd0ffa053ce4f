#include "judge/outcome.h"

#include "judge/judge.h"

static bool is_error(enum reading_state state)
{
    return state == READING_FAILED || state == READING_IMPOSSIBLE;
}

static bool was_not_given(enum reading_state state)
{
    return state == READING_UNREAD || state == READING_UNSUPPORTED || state == READING_DENIED;
}

void outcome_record(struct judgement *judgement, struct finding *finding)
{
    const struct node *node = judgement->node;

    FOR_EACH_NEED(need, judgement->rule)
        FOR_EACH_OF(gpu, node->gpus, node->gpu_count) {
            if (!gpu_set_has(&finding->gpus, node_position(node, gpu)))
                continue;
            if (gpu_has(gpu, *need))
                finding->could_read[*need] = ANSWER_YES;
            else if (is_error(gpu->readings[*need].state) && !finding->could_read[*need])
                finding->could_read[*need] = ANSWER_NO;
        }
    if (finding->severity > SEVERITY_INFO || finding->blinds)
        assessment_conclude(
            judgement->assessment,
            (struct conclusion){judgement->rule->name, finding->code, finding->gpus,
                                finding->severity > SEVERITY_INFO ? OUTCOME_FIRED : OUTCOME_BLIND});
}

/* A signal that was missing when the rule fired did not show the fault, and may stay missing. */
static enum rule_outcome by_signals(const struct rule *rule, const struct finding *earlier,
                                    const struct gpu *gpu)
{
    enum rule_outcome outcome = OUTCOME_CLEAR, without_any = OUTCOME_NOT_APPLICABLE;
    bool needed[SIGNAL_COUNT] = {0}, any = !rule->needs[0];

    FOR_EACH_NEED(need, rule)
        needed[*need] = true;
    for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++) {
        const enum reading_state state = gpu->readings[signal].state;
        const enum answer before = earlier->could_read[signal];
        const enum rule_outcome missing =
            state == READING_UNSUPPORTED ? OUTCOME_NOT_APPLICABLE : OUTCOME_BLIND;

        if (!needed[signal] && before != ANSWER_YES)
            continue;
        if (state == READING_VALID)
            any = true;
        else if ((before != ANSWER_YES && was_not_given(state)) ||
                 (before == ANSWER_NO && is_error(state)))
            without_any = MAX(without_any, missing);
        else
            outcome = MAX(outcome, missing);
    }
    return any ? outcome : MAX(outcome, without_any);
}

/* What the rule itself said. A finding about several GPUs is the node's, as its incident is. */
static enum rule_outcome by_rule(const struct assessment *assessment, const struct node *node,
                                 const struct finding *earlier, const struct gpu *gpu)
{
    enum rule_outcome outcome = OUTCOME_CLEAR;

    FOR_EACH_OF(said, assessment->conclusions, assessment->conclusion_count) {
        const size_t count = gpu_set_count(&said->gpus);
        const bool names_it = gpu && gpu_set_has(&said->gpus, node_position(node, gpu));
        const bool applies =
            said->outcome == OUTCOME_FIRED
                ? said->code == earlier->code && (gpu ? names_it && count == 1 : count != 1)
                : names_it || count == 0 || (!gpu && count > 1);

        if (applies && text_equal(said->rule, earlier->rule))
            outcome = MAX(outcome, said->outcome);
    }
    return outcome;
}

static enum rule_outcome on_gpu(const struct rule *rule, const struct finding *earlier,
                                const struct gpu *gpu)
{
    /* Handing a GPU to a virtual machine explains its absence, but mends nothing. */
    if (gpu->state == GPU_PASSED_THROUGH)
        return !rule->needs[0] && earlier->clearing == CLEARS_WHEN_GONE ? OUTCOME_CLEAR
                                                                        : OUTCOME_NOT_APPLICABLE;
    return gpu->state == GPU_ANSWERING ? by_signals(rule, earlier, gpu) : OUTCOME_BLIND;
}

/* GPUs that lack the signals are left out, as long as one has them. */
static enum rule_outcome on_all_gpus(const struct rule *rule, const struct finding *earlier,
                                     const struct node *node)
{
    enum rule_outcome outcome = OUTCOME_NOT_APPLICABLE;

    FOR_EACH_OF(gpu, node->gpus, node->gpu_count) {
        const enum rule_outcome own =
            gpu->state == GPU_SUSPENDED ? OUTCOME_NOT_APPLICABLE : on_gpu(rule, earlier, gpu);

        if (own == OUTCOME_BLIND)
            return own;
        outcome = MIN(outcome, own);
    }
    return outcome;
}

enum rule_outcome judge_outcome(const struct assessment *assessment, const struct node *node,
                                const struct finding *earlier, const struct gpu *gpu)
{
    static const struct rule withdrawn = {0}; /* an earlier version's */
    const struct rule *rule = judge_find_rule(earlier->rule) ?: &withdrawn;
    enum rule_outcome sight = OUTCOME_CLEAR;

    if (node->driver.state != DRIVER_UP || (earlier->last.logged && !node->log_read))
        sight = OUTCOME_BLIND;
    else if (gpu)
        sight = on_gpu(rule, earlier, gpu);
    else if (rule->needs[0])
        sight = on_all_gpus(rule, earlier, node);
    return MAX(sight, by_rule(assessment, node, earlier, gpu));
}
