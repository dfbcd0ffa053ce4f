/* Cards by their serials, through the earlier reports: which fail again, and which have moved. */
#include "base/memory.h"
#include "judge/fleet/fleet_audit.h"

/* Findings of one card that began this close together are one fault. */
#define EPISODE_MS HOUR_MS
#define EPISODES_MAX 100

struct trail {
    json_t *slots; /* "NODE PCI": the card that was last seen there */
    json_t *cards; /* those that have had a fault: {"faults", "failed", "history", "moved"} */
    json_t *replaced;
};

static bool is_cards_own(const struct fleet_fault *fault)
{
    return fault->gpu && *fault->gpu->card && fault->action >= ACTION_INSPECT &&
           fault->action != ACTION_FIX_DRIVER;
}

/* A fault that still stands at the next audit is not another. */
static bool is_known(const json_t *episodes, const char *node, const struct fleet_fault *fault)
{
    const json_t *episode;
    size_t i;

    json_array_foreach(episodes, i, episode) {
        const int64_t since_ms = json_get_time(episode, "since");

        if (json_says(episode, "node", node) &&
            (!since_ms || !fault->since_wall_ms ||
             llabs(since_ms - fault->since_wall_ms) <= EPISODE_MS))
            return true;
    }
    return json_array_size(episodes) == EPISODES_MAX;
}

static void note_fault(struct trail *trail, const char *node, const struct fleet_fault *fault)
{
    json_t *card = group_at(trail->cards, fault->gpu->card);

    if (!json_object_get(card, "faults"))
        json_put(card, "faults", json_array());
    if (fault->severity == SEVERITY_FAIL && !json_object_get(card, "failed"))
        json_put(card, "failed", json_pack("{ss ss}", "node", node, "fault", fault->name));
    if (*fault->history)
        json_put(card, "history", json_string(fault->history));

    json_t *episodes = json_object_get(card, "faults");
    if (!is_known(episodes, node, fault))
        json_push(episodes, json_pack("{ss ss so}", "node", node, "fault", fault->name, "since",
                                      json_time(fault->since_wall_ms)));
}

static json_t *place_json(const struct fleet_report *report, const struct fleet_gpu *gpu)
{
    return json_pack("{ss ss si}", "serial", gpu->card, "node", report->node, "gpu", gpu->index);
}

static void note_slot(struct trail *trail, const struct fleet_report *report,
                      const struct fleet_gpu *gpu)
{
    AUTO_FREE char *slot = xasprintf("%s %s", report->node, gpu->pci);
    const char *before = json_get_text(trail->slots, slot);
    json_t *card = json_object_get(trail->cards, gpu->card);
    const json_t *failed = json_object_get(card, "failed");

    if (text_equal(before, gpu->card))
        return;
    if (failed && (*before || !json_says(failed, "node", report->node)))
        json_put(card, "moved", json_true());
    if (*before && !report->earlier) {
        json_t *change = place_json(report, gpu);
        json_put(change, "earlier_serial", json_string(before));
        json_push(trail->replaced, change);
    }
    json_put(trail->slots, slot, json_string(gpu->card));
}

static json_t *find_returned(struct fleet_audit *audit, const struct trail *trail)
{
    json_t *returned = json_array();

    FOR_EACH_PRESENT(report, audit)
        FOR_EACH_OF(gpu, report->gpus, report->gpu_count) {
            json_t *card = json_object_get(trail->cards, gpu->card);

            if (card)
                json_put(card, "node", json_string(report->node));
            if (!json_get_flag(card, "moved"))
                continue;
            json_t *entry = place_json(report, gpu);
            json_put(entry, "failed", json_incref(json_object_get(card, "failed")));
            json_push(returned, entry);
            json_put(audit->odd, report->node, json_true());
        }
    return returned;
}

static json_t *find_offenders(const struct trail *trail)
{
    json_t *offenders = json_array(), *card;
    const char *serial;

    json_object_foreach(trail->cards, serial, card) {
        json_t *faults = json_object_get(card, "faults");

        if (json_array_size(faults) > 1 || json_object_get(card, "history"))
            json_push(offenders, json_pack("{ss sO? sO sO?}", "serial", serial, "node",
                                           json_object_get(card, "node"), "faults", faults,
                                           "history", json_object_get(card, "history")));
    }
    return offenders;
}

void fleet_judge_cards(struct fleet_audit *audit)
{
    AUTO_JSON json_t *slots = json_object(), *cards = json_object();
    struct trail trail = {slots, cards, json_array()};

    FOR_EACH_OF(report, audit->fleet->reports, audit->fleet->report_count) {
        FOR_EACH_OF(gpu, report->gpus, report->gpu_count)
            if (*gpu->card && *gpu->pci)
                note_slot(&trail, report, gpu);
        FOR_EACH_OF(fault, report->faults, report->fault_count)
            if (is_cards_own(fault))
                note_fault(&trail, report->node, fault);
    }
    json_put(audit->result, "replaced", trail.replaced);
    json_put(audit->result, "returned", find_returned(audit, &trail));
    json_put(audit->result, "offenders", find_offenders(&trail));
}
