#include "watch/settings/change.h"

#include "base/memory.h"
#include "watch/settings/change_record.h"
#include "watch/settings/change_reply.h"

/* Enough for a new probe to start, or for a sleeping GPU to wake. */
#define PROBE_PATIENCE_MS (10 * SECOND_MS)

static bool prepare(struct change *change), survey(struct change *change),
    apply(struct change *change), undo(struct change *change), conclude(struct change *change);

static struct node *node_of(const struct change *change)
{
    return &change->reconciler->watch->node;
}

static bool enter(struct change *change, bool (*phase)(struct change *), size_t cursor)
{
    change->phase = phase;
    change->cursor = cursor;
    return true;
}

static bool refuse(struct change *change, int code, const char *context, const char *message)
{
    if (change->request)
        request_refuse(TAKE(change->request), code, "%s%s", context, message);
    return enter(change, NULL, 0);
}

static bool has_time(const struct change *change)
{
    return node_of(change)->now.steady_ms < change->deadline_ms;
}

/* Answers come in the middle of other work, so the change goes on from the event loop. */
static void take_answer(struct reconciler *reconciler, struct probe_answer answer)
{
    if (!reconciler->changes)
        return;
    reconciler->changes->answer = answer;
    reconciler->changes->answered = true;
    event_active(reconciler->wake, EV_TIMEOUT, 0);
}

static void on_probe_answer(void *context, const struct probe_answer *answer,
                            const struct clock_table *clocks)
{
    struct reconciler *reconciler = context;
    struct change *change = reconciler->changes;

    if (change && clocks && change->phase == survey)
        clock_tables_put(&reconciler->clocks, node_of(change),
                         change->subjects[change->cursor].uuid, clocks);
    take_answer(reconciler, *answer);
}

static void on_stored(void *reconciler, int result, const struct error *err)
{
    struct probe_answer answer = {result < 0 ? ANSWERED_FAILED : ANSWERED_DONE};

    TEXT_COPY(answer.detail, result < 0 ? err->message : "");
    take_answer(reconciler, answer);
}

static bool collect_answer(struct change *change)
{
    change->asked &= !change->answered;
    return TAKE_AS(change->answered, false);
}

/* Called again and again for one order, until it returns true and change->answer is there. */
static bool ask_probe(struct change *change, const char *uuid, struct probe_order order)
{
    struct probes *probes = change->reconciler->probes;

    if (change->asked)
        return collect_answer(change);
    TEXT_COPY(order.uuid, uuid);
    change->asked = probes_order(probes, &order, on_probe_answer, change->reconciler);
    change->answer = (struct probe_answer){ANSWERED_ABSENT, "the driver does not answer"};
    return !change->asked && !has_time(change);
}

static void drop_subjects(struct change *change)
{
    free(TAKE(change->subjects));
    change->subject_count = 0;
}

/* Anyone may ask, so that must cost the driver nothing. The answer is from the last readings. */
static bool may_call_driver(const struct change *change)
{
    return !change->request || change->request->caller.may_change;
}

/* Wakes those that sleep. Returns whether all that can be expected to answer do. */
static bool choose(struct change *change, const struct gpu_set *chosen)
{
    struct node *node = node_of(change);
    const bool wakes = change->request && may_call_driver(change) &&
                       change->intent.kind != INTENT_GET && change->intent.kind != INTENT_REPAIR;
    bool ready = true;

    drop_subjects(change);
    FOR_EACH_OF(gpu, node->gpus, node->gpu_count) {
        if (!gpu_set_has(chosen, node_position(node, gpu)))
            continue;
        struct subject *subject = APPEND(change->subjects, change->subject_count);
        subject->pci = gpu->id.pci;
        TEXT_COPY(subject->uuid, gpu->id.uuid);
        gpu->kept_awake |= wakes;
        if (gpu->state == GPU_ANSWERING)
            ready &= probes_take_orders(change->reconciler->probes);
        else if (gpu->state == GPU_WAITING || (gpu->state == GPU_SUSPENDED && wakes))
            ready = false;
    }
    return ready;
}

static bool prepare(struct change *change)
{
    const struct node *node = node_of(change);
    struct gpu_set chosen;
    struct error err;

    reconciler_end_lease(change->reconciler, &change->intent.ended);
    if (node->driver.state == DRIVER_STARTING)
        return false;
    change->deadline_ms = change->deadline_ms ?: node->now.steady_ms + PROBE_PATIENCE_MS;

    int r = subjects_select(change->reconciler, change->request ? change->request->body : NULL,
                            &chosen, &err);
    if (r == 0)
        r = intent_check(&change->intent, &change->reconciler->targets, &chosen, &err);
    if (r < 0)
        return refuse(change, r, "", err.message);

    const bool waits =
        may_call_driver(change) && (change->request || change->intent.kind != INTENT_LIMITS);
    if (!choose(change, &chosen) && waits && node->driver.state == DRIVER_UP && has_time(change))
        return false;
    return enter(change, survey, may_call_driver(change) ? 0 : change->subject_count);
}

static bool store_undoing(struct change *change)
{
    struct reconciler *reconciler = change->reconciler;

    if (!change->asked) {
        FOR_EACH_OF(step, change->plan.steps, change->plan.count)
            if (step->state == STEP_PLANNED)
                targets_owe(&reconciler->targets, step->uuid, step->setting, step->from);
        reconciler_save(reconciler);
        change->asked = true;
        documents_commit(reconciler->watch->documents, on_stored, reconciler);
    }
    if (!collect_answer(change))
        return false;
    if (change->answer.outcome != ANSWERED_DONE)
        return refuse(change, -EIO,
                      "nothing was changed, since it could not be stored: ", change->answer.detail);
    return enter(change, apply, 0);
}

/* A refusal names processes, and one that the survey has just found gets its name a beat later. */
static bool awaits_names(const struct change *change)
{
    FOR_EACH_OF(step, change->plan.steps, change->plan.count) {
        const struct gpu *gpu = node_gpu_by_uuid(node_of(change), step->uuid);

        if (gpu && step->state == STEP_REFUSED && setting_is(step->setting, SETTING_DISTURBS))
            FOR_EACH_OF(process, gpu->processes, gpu->process_count)
                if (!process->looked_up)
                    return change->request && has_time(change);
    }
    return false;
}

static bool make_plan(struct change *change)
{
    struct reconciler *reconciler = change->reconciler;
    struct intent *intent = &change->intent;

    change->plan.count = 0;
    reconciler_assess(reconciler);
    intent->repair_drift = reconciler->watch->config.repair_drift;
    FOR_EACH_OF(subject, change->subjects, change->subject_count) {
        const struct gpu *gpu = subject_gpu(subject, node_of(change));
        /* A repair leaves it to the driver, which may round a clock that it does not list. */
        const struct clock_table *clocks =
            intent->kind == INTENT_REPAIR
                ? NULL
                : clock_tables_find(&reconciler->clocks, node_of(change), subject->uuid);

        if (gpu)
            intent_plan(intent, &reconciler->targets, gpu, clocks, &change->plan);
    }
    plan_sort(&change->plan);
    if (awaits_names(change))
        return false;

    change->abandoned = intent_is_atomic(intent) && plan_count(&change->plan, STEP_REFUSED) > 0;
    if (change->abandoned || intent->dry_run)
        return enter(change, conclude, 0);
    return enter(change, intent_is_atomic(intent) ? store_undoing : apply, 0);
}

/* Listing processes and clocks is costly, and the agent's own repairs can do without. */
static bool survey(struct change *change)
{
    const enum intent_kind kind = change->intent.kind;
    const bool brief = kind == INTENT_GET || kind == INTENT_REPAIR;

    if (change->cursor == change->subject_count)
        return make_plan(change);

    const struct subject *subject = &change->subjects[change->cursor];
    const struct gpu *gpu = subject_gpu(subject, node_of(change));
    if (change->asked || (gpu && gpu->state == GPU_ANSWERING && subject->uuid[0])) {
        if (!ask_probe(change, subject->uuid,
                       (struct probe_order){brief ? ORDER_READ : ORDER_READ_ALL}))
            return false;

        /* It was reset, or is gone: begin again after the next sample. */
        if (change->answer.outcome != ANSWERED_DONE && has_time(change) &&
            (change->request || brief))
            return !enter(change, prepare, 0);
    }
    return enter(change, survey, change->cursor + 1);
}

/* Returns false while the probe's answer is awaited. */
static bool make_step(struct change *change, struct step *step, struct step *ret_result)
{
    const struct probe_answer *answer = &change->answer;
    const struct probe_order order = {ORDER_SET, "", step->setting, step->to};

    if (!ask_probe(change, step->uuid, order))
        return false;

    const struct gpu *gpu = node_gpu_by_uuid(node_of(change), step->uuid);
    *ret_result = *step;
    if (answer->outcome == ANSWERED_DONE && gpu)
        plan_verify(ret_result, gpu);
    else
        step_end(ret_result,
                 answer->outcome == ANSWERED_UNSUPPORTED ? STEP_UNSUPPORTED : STEP_FAILED,
                 answer->detail);
    if (ret_result->state == STEP_PENDING)
        step_end(ret_result, STEP_PENDING, answer->detail);
    if (ret_result->state == STEP_UNSUPPORTED && change->intent.kind == INTENT_UNSET)
        step_end(ret_result, STEP_NEEDLESS, "");
    if (answer->outcome != ANSWERED_ABSENT)
        plan_stand_in(ret_result, node_of(change));
    change_note_step(change, ret_result);
    return true;
}

static bool apply(struct change *change)
{
    struct step result;

    if (change->cursor == change->plan.count)
        return enter(change, conclude, 0);

    struct step *step = &change->plan.steps[change->cursor];
    if (step->state != STEP_PLANNED)
        return enter(change, apply, change->cursor + 1);
    if (!make_step(change, step, &result))
        return false;
    *step = result;
    if (step->state != STEP_FAILED || !intent_is_atomic(&change->intent))
        return enter(change, apply, change->cursor + 1);

    change->abandoned = true;
    change->deadline_ms = node_of(change)->now.steady_ms + PROBE_PATIENCE_MS;
    return enter(change, undo, change->cursor);
}

/* What cannot be undone now stays owed, and the agent keeps trying. */
static bool undo(struct change *change)
{
    if (change->cursor == 0)
        return enter(change, conclude, 0);

    struct step *step = &change->plan.steps[change->cursor - 1], back = *step, result;
    if (step_was_made(step)) {
        back.from = step->to;
        back.to = step->from;
        if (!setting_is_valid(back.setting, back.to))
            step_end(step, STEP_STUCK, "the earlier value can no longer be set");
        else if (!make_step(change, &back, &result))
            return false;
        else
            step_end(step, step_was_made(&result) ? STEP_UNDONE : STEP_STUCK, result.detail);
    }
    return enter(change, undo, change->cursor - 1);
}

static bool conclude(struct change *change)
{
    const bool reads = change->intent.kind == INTENT_GET || change->intent.kind == INTENT_LIMITS;
    const bool acts = !reads && !change->intent.dry_run;
    struct watch *watch = change->reconciler->watch;

    if (acts) {
        change_record(change);
        watch_rejudge(watch);
    }
    if (change->request && acts && watch->store && !change->abandoned)
        request_commit(TAKE(change->request), change_reply(change));
    else if (change->request)
        request_reply(TAKE(change->request), change_reply(change));
    return enter(change, NULL, 0);
}

static void drop_first(struct reconciler *reconciler)
{
    struct change *change = TAKE_AS(reconciler->changes, reconciler->changes->next);

    drop_subjects(change);
    free(change->plan.steps);
    free(change);
}

void changes_advance(struct reconciler *reconciler)
{
    while (reconciler->changes && reconciler->changes->phase(reconciler->changes))
        if (!reconciler->changes->phase)
            drop_first(reconciler);
}

void changes_abandon(struct reconciler *reconciler)
{
    while (reconciler->changes) {
        refuse(reconciler->changes, -ECANCELED, "gpukeel is stopping; ",
               "the agent's next start undoes whatever this had changed");
        drop_first(reconciler);
    }
}

bool changes_take_lease(const struct reconciler *reconciler, int64_t lease)
{
    for (const struct change *change = reconciler->changes; change; change = change->next)
        if (change->intent.lease.id == lease)
            return true;
    return false;
}

void change_submit(struct reconciler *reconciler, const struct intent *intent,
                   struct request *request)
{
    struct change **last = &reconciler->changes;
    size_t waiting = 0;

    for (; *last; last = &(*last)->next)
        waiting++;

    /* Anyone may ask to read, so those requests must not be able to crowd out changes. */
    if (request && waiting >= (request->caller.may_change ? CHANGES_MAX : CHANGES_MAX / 2)) {
        request_refuse(request, -EBUSY, "%zu requests are waiting for the GPUs; try again",
                       waiting);
        return;
    }
    *last = NEW(struct change);
    **last = (struct change){NULL, reconciler, *intent, request, .phase = prepare};
    event_active(reconciler->wake, EV_TIMEOUT, 0);
}
