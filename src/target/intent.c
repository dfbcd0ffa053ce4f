#include "target/intent.h"

#include "base/memory.h"
#include "target/holdings.h"

static enum layer layer_of(const struct intent *intent)
{
    return intent->lease.id ? LAYER_LEASE : LAYER_SET;
}

/* Profiles are added to, or cleared from, the target or else what the GPU has. */
static struct setting_value value_for(const struct intent *intent, const struct targets *targets,
                                      const struct gpu *gpu, enum setting setting)
{
    const struct setting_value value = intent->values[setting];

    if (setting != SETTING_POWER_PROFILES || intent->profile_action == PROFILES_OVERWRITE)
        return value;

    const struct target target = targets_winner(targets, gpu, setting, layer_of(intent));
    const uint32_t base = (target.value.known ? target.value : setting_current(gpu, setting)).first;
    return setting_value_of(
        intent->profile_action == PROFILES_ADD ? base | value.first : base & ~value.first, 0);
}

static struct target *entry(const struct targets *targets, const struct gpu *gpu,
                            enum setting setting, enum layer layer)
{
    return target_find(&targets->entries, gpu->id.uuid, setting, layer);
}

static void set(const struct intent *intent, struct targets *targets, const struct gpu *gpu,
                enum setting setting)
{
    struct target target = target_for(gpu, setting, layer_of(intent));
    const struct setting_value present = targets_present(targets, gpu, setting);

    target.value = value_for(intent, targets, gpu, setting);
    target.lease = intent->lease;
    TEXT_COPY(target.origin, intent->origin);
    if (target.layer == LAYER_LEASE)
        targets_owe(targets, target.uuid, setting,
                    present.known ? present : setting_default(setting));
    else
        target_remove(&targets->entries, entry(targets, gpu, setting, LAYER_EARLIER));
    target_put(&targets->entries, &target);
}

static void unset(const struct intent *intent, struct targets *targets, const struct gpu *gpu,
                  enum setting setting)
{
    struct target *lasting = entry(targets, gpu, setting, LAYER_SET);
    const bool leased = entry(targets, gpu, setting, LAYER_LEASE);
    struct setting_value afterwards = {0};

    if (intent->reset)
        afterwards = setting_default(setting);
    else if (leased && lasting)
        afterwards = lasting->value;
    target_remove(&targets->entries, lasting);
    if (afterwards.known || !leased)
        target_remove(&targets->entries, entry(targets, gpu, setting, LAYER_EARLIER));
    targets_owe(targets, gpu->id.uuid, setting, afterwards);
}

void intent_amend(const struct intent *intent, struct targets *targets, const struct gpu *gpu)
{
    FOR_EACH_SETTING(setting)
        if (intent->values[setting].known && gpu->id.uuid[0])
            (intent->kind == INTENT_SET ? set : unset)(intent, targets, gpu, setting);
}

/* One setting of one GPU, being planned. */
struct planner {
    const struct intent *intent;
    const struct targets *targets;
    const struct gpu *gpu;
    const struct clock_table *clocks;
    enum setting setting;
    struct plan *plan;
};

static struct step *add_step(const struct planner *planner, struct setting_value wanted, bool force)
{
    struct step *step = APPEND(planner->plan->steps, planner->plan->count);

    *step =
        plan_step(planner->targets, planner->gpu, planner->clocks, planner->setting, wanted, force);
    return step;
}

static void plan_set(const struct planner *planner)
{
    const struct intent *intent = planner->intent;
    const struct target *lease =
        intent->lease.id ? NULL
                         : entry(planner->targets, planner->gpu, planner->setting, LAYER_LEASE);
    struct step *step =
        add_step(planner, value_for(intent, planner->targets, planner->gpu, planner->setting),
                 intent->force || lease);

    if (!step->uuid[0])
        step_end(step, STEP_SKIPPED, "the GPU has not answered, so its UUID is unknown");
    else if (lease && (step->state == STEP_PLANNED || step->state == STEP_NEEDLESS))
        step_end(step, STEP_SHADOWED,
                 phrase_format("it applies when lease %lld ends", (long long)lease->lease.id).text);
}

static void plan_unset(const struct planner *planner)
{
    const struct gpu *gpu = planner->gpu;
    const enum setting setting = planner->setting;
    const bool resets = planner->intent->reset && setting_default(setting).known;

    if (!entry(planner->targets, gpu, setting, LAYER_SET) &&
        (!resets || setting_is_unsupported(gpu, setting)))
        return;

    AUTO(targets_free) struct targets after = targets_copy(planner->targets);
    unset(planner->intent, &after, gpu, setting);
    const struct target next = targets_winner(&after, gpu, setting, LAYER_LEASE);
    struct step *step = add_step(planner, next.value, planner->intent->force);
    if (!next.value.known || setting_is(setting, SETTING_REBOOTS)) {
        step->to = (struct setting_value){0};
        step_end(step, STEP_LEFT, "");
    }
}

static void plan_enforce(const struct planner *planner)
{
    const struct gpu *gpu = planner->gpu;
    const struct file_groups *file = planner->targets->file;
    struct target target = targets_winner(planner->targets, gpu, planner->setting, LAYER_LEASE);

    /* A GPU that has not said what it is may turn out to be in any group. */
    FOR_EACH_OF(line, file->targets, file->target_count)
        if (!target.value.known && !gpu->id.uuid[0] && line->setting == planner->setting)
            target.value = line->value;
    if (target.value.known && gpu->state != GPU_PASSED_THROUGH)
        add_step(planner, target.value, planner->intent->force);
}

static void plan_repair(const struct planner *planner)
{
    const struct node *node = planner->targets->node;
    const struct holding *holding = node_holding(node, planner->gpu, planner->setting);

    if (holding &&
        holding_is_due(holding, planner->gpu, node->now.steady_ms, planner->intent->repair_drift))
        add_step(planner, holding->wanted, false);
}

void intent_plan(const struct intent *intent, const struct targets *targets, const struct gpu *gpu,
                 const struct clock_table *clocks, struct plan *plan)
{
    static void (*const planners[])(const struct planner *) = {
        [INTENT_SET] = plan_set,
        [INTENT_UNSET] = plan_unset,
        [INTENT_ENFORCE] = plan_enforce,
        [INTENT_REPAIR] = plan_repair,
    };

    FOR_EACH_SETTING(setting)
        if (planners[intent->kind] && (!intent_is_atomic(intent) || intent->values[setting].known))
            planners[intent->kind](&(struct planner){intent, targets, gpu, clocks, setting, plan});
}
