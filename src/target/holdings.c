#include "target/holdings.h"

#include "base/memory.h"

#define BACKOFF_FACTOR_MAX 64

/* The driver rounds a lock to clocks that it has, and the clock takes a moment to follow. */
#define LOCK_TOLERANCE 1.05
#define LOCK_SETTLES_MS SECOND_MS

static struct holding hold(const struct node *node, const struct gpu *gpu,
                           const struct target *target, int64_t held_wall_ms)
{
    const struct holding *before = node_holding(node, gpu, target->setting);
    struct holding holding = {.setting = target->setting, .wanted = target->value, .fresh = true};

    if (before && setting_value_equal(before->wanted, target->value))
        holding = *before;
    else if (before)
        holding.repairs = before->repairs;
    else
        holding.held_wall_ms = held_wall_ms;
    holding.layer = target->layer;
    TEXT_COPY(holding.uuid, target->uuid);
    TEXT_COPY(holding.origin, target->origin);
    return holding;
}

static void note_override(struct holding *holding, const struct targets *targets,
                          const struct gpu *gpu)
{
    const struct target manual = targets_winner(targets, gpu, holding->setting, LAYER_BOOT);
    const struct target site = targets_winner(targets, gpu, holding->setting, LAYER_FILE);
    const bool overrides = manual.layer >= LAYER_SET && site.layer == LAYER_FILE;

    holding->manual = overrides ? manual.value : (struct setting_value){0};
    holding->site = overrides ? site.value : (struct setting_value){0};
}

void holdings_rebuild(struct node *node, const struct targets *targets, int64_t held_wall_ms)
{
    struct holding *holdings = NULL;
    size_t count = 0;

    FOR_EACH_OF(gpu, node->gpus, node->gpu_count)
        FOR_EACH_SETTING(setting) {
            struct target target = targets_winner(targets, gpu, setting, LAYER_LEASE);
            if (!target.value.known || !gpu->id.uuid[0])
                continue;
            struct holding *holding = APPEND(holdings, count);
            *holding = hold(node, gpu, &target, held_wall_ms);
            note_override(holding, targets, gpu);
        }
    free(node->holdings);
    node->holdings = holdings;
    node->holding_count = count;
}

void holding_renew(struct holding *holding)
{
    holding->fresh = true;
    holding->refusal = HOLDING_WAITING;
    holding->contested = false;
    holding->contests = 0;
    holding->retry_ms = holding->backoff_ms = 0;
}

/* A number that changes with every sign that the GPU may have forgotten its settings. */
static int64_t epoch_of(const struct node *node, const struct gpu *gpu)
{
    return (int64_t)node->telemetry.probe_starts + gpu->state_since_ms +
           gpu->past.restarted_wall_ms + node->host.resumed_wall_ms;
}

/* A lock cannot be read, but a clock above it shows that it is gone. One below it shows nothing:
 * idleness, heat and power all do that. */
static bool lock_is_broken(const struct holding *holding, const struct gpu *gpu)
{
    const struct reading clock = gpu->readings[settings[holding->setting].signal];

    return holding->wanted.second && reading_valid(clock) &&
           clock.taken_ms > holding->applied_ms + LOCK_SETTLES_MS &&
           clock.value > holding->wanted.second * 1e6 * LOCK_TOLERANCE;
}

static enum holding_state observe(const struct holding *holding, const struct gpu *gpu,
                                  const struct targets *targets)
{
    const enum setting setting = holding->setting;
    const struct setting_value wanted = setting_resolve(gpu, setting, holding->wanted);
    const struct setting_value present = targets_present(targets, gpu, setting);

    if (setting_is_unsupported(gpu, setting))
        return HOLDING_UNSUPPORTED;
    if (!wanted.known || !present.known)
        return HOLDING_WAITING;
    if (!setting_value_equal(present, wanted))
        return HOLDING_DRIFTED;
    if (setting_is(setting, SETTING_LOCKS))
        return lock_is_broken(holding, gpu) ? HOLDING_DRIFTED : HOLDING_APPLIED;
    return setting_value_equal(setting_current(gpu, setting), wanted) ? HOLDING_HOLDS
                                                                      : HOLDING_PENDING;
}

static void note_drift(struct holding *holding, const struct gpu *gpu, struct instant now,
                       const struct policy *policy)
{
    holding->drift =
        (struct drift){setting_pending(gpu, holding->setting), holding->held_wall_ms, now.wall_ms};
    if (holding->fresh || !holding->applied_ms)
        return;
    if (holding->contests == 0 ||
        now.steady_ms - holding->contests_since_ms > policy_ms(policy, THRESHOLD_RIVAL_WINDOW)) {
        holding->contests_since_ms = now.steady_ms;
        holding->contests = 0;
    }
    holding->contested |= ++holding->contests > policy->thresholds[THRESHOLD_RIVAL_REPAIRS];
}

static void note_holds(struct holding *holding, struct instant now, const struct policy *policy)
{
    struct drift *drift = &holding->drift;

    if (drift->wall_ms && !drift->repaired_ms)
        drift->repaired_ms = now.steady_ms;
    if (now.steady_ms - drift->repaired_ms > policy_ms(policy, THRESHOLD_RIVAL_WINDOW))
        holding->contested = false;
    holding->held_wall_ms = now.wall_ms;
    if (!setting_is(holding->setting, SETTING_LOCKS)) {
        holding->fresh = false;
        holding->refusal = HOLDING_WAITING;
        holding->retry_ms = holding->backoff_ms = 0;
    }
}

void holding_assess(struct holding *holding, const struct gpu *gpu, const struct targets *targets,
                    const struct policy *policy)
{
    const struct node *node = targets->node;
    enum holding_state state =
        gpu->state == GPU_ANSWERING ? observe(holding, gpu, targets) : HOLDING_WAITING;

    if (TAKE_AS(holding->epoch, epoch_of(node, gpu)) != epoch_of(node, gpu))
        holding_renew(holding);
    if (state == HOLDING_DRIFTED && (!holding->drift.wall_ms || holding->drift.repaired_ms))
        note_drift(holding, gpu, node->now, policy);
    if (holding_is_met(state) || state == HOLDING_PENDING)
        note_holds(holding, node->now, policy);
    if (holding->refusal && (state == HOLDING_DRIFTED || state == HOLDING_APPLIED))
        state = holding->refusal;
    if (state == HOLDING_UNSUPPORTED && holding->setting == SETTING_PERSISTENCE &&
        holding->wanted.first && node->origin == ORIGIN_WATCHED && !holding->refusal)
        state = HOLDING_KEPT_OPEN;
    holding->state = state;
}

bool holding_is_due(const struct holding *holding, const struct gpu *gpu, int64_t now_ms,
                    bool repair_drift)
{
    const bool amiss = holding->state == HOLDING_DRIFTED || holding->state == HOLDING_FAILED;

    if ((setting_is(holding->setting, SETTING_REBOOTS) && holding->layer != LAYER_EARLIER) ||
        holding->contested || now_ms < holding->retry_ms ||
        plan_would_disturb(gpu, holding->setting, holding->wanted))
        return false;
    return holding->fresh ? amiss || holding->state == HOLDING_APPLIED : amiss && repair_drift;
}

static void note_refusal(struct holding *holding, enum holding_state refusal, const char *detail)
{
    holding->refusal = refusal;
    TEXT_COPY(holding->detail, detail);
}

void holding_note_step(struct holding *holding, const struct step *step, int64_t now_ms,
                       int64_t retry_ms)
{
    if (step_was_made(step)) {
        holding->repairs += holding->drift.held_wall_ms && !holding->drift.repaired_ms;
        holding->fresh = false;
        holding->applied_ms = now_ms;
        holding->backoff_ms = 0;
        note_refusal(holding, HOLDING_WAITING, "");
    } else if (step->state == STEP_NEEDLESS) {
        holding->fresh = false;
    } else if (step->state == STEP_KEPT_OPEN) {
        note_refusal(holding, HOLDING_KEPT_OPEN, step->detail);
    } else if (step->state == STEP_UNSUPPORTED) {
        note_refusal(holding, HOLDING_UNSUPPORTED, step->detail);
    } else if (step->state == STEP_REFUSED || step->state == STEP_FAILED) {
        note_refusal(holding, HOLDING_FAILED, step->detail);
        holding->backoff_ms =
            MIN(MAX(2 * holding->backoff_ms, retry_ms), BACKOFF_FACTOR_MAX * retry_ms);
        holding->retry_ms = now_ms + holding->backoff_ms;
    }
}

static bool is_settled(const struct targets *targets, const struct target *debt)
{
    const struct gpu *gpu = node_gpu_by_uuid(targets->node, debt->uuid);
    const struct holding *holding = gpu ? node_holding(targets->node, gpu, debt->setting) : NULL;

    if (!holding || holding->layer != LAYER_EARLIER)
        return holding && holding->layer != LAYER_LEASE;
    if (holding->state == HOLDING_UNSUPPORTED || holding->state == HOLDING_KEPT_OPEN)
        return true;
    return !holding->fresh && (holding_is_met(holding->state) || holding->state == HOLDING_PENDING);
}

bool holdings_settle_debts(struct targets *targets)
{
    struct target_list *entries = &targets->entries;
    const size_t before = entries->count;

    for (size_t i = entries->count; i-- > 0;)
        if (entries->items[i].layer == LAYER_EARLIER && is_settled(targets, &entries->items[i]))
            target_remove(entries, &entries->items[i]);
    return entries->count != before;
}
