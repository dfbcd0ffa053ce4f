#include "watch/cards.h"

#include "model/finding_json.h"
#include "watch/inventory.h"

#define COLLECTION "cards"
#define STORE_EVERY_MS (2 * MINUTE_MS)
#define CARDS_MAX (2 * GPUS_MAX)

int cards_load(struct cards *cards, struct error *err)
{
    cards_free(cards);
    return documents_load(cards->documents, COLLECTION, &cards->known, err);
}

void cards_free(struct cards *cards)
{
    json_decref(TAKE(cards->known));
}

static bool is_expected(const json_t *card)
{
    return json_get_flag(card, "expected");
}

static void stop_expecting(struct cards *cards, const char *uuid)
{
    json_t *card = json_object_get(cards->known, uuid);

    if (!is_expected(card))
        return;
    json_put(card, "expected", json_false());
    documents_put(cards->documents, COLLECTION, uuid, json_incref(card));
}

void cards_retire(struct cards *cards, struct gpu *gpu)
{
    stop_expecting(cards, gpu->id.uuid);
    node_remove_gpu(cards->node, gpu);
}

static bool card_answers(const struct node *node, const char *uuid)
{
    FOR_EACH_OF(gpu, node->gpus, node->gpu_count)
        if (gpu->sampled_ms && text_equal(gpu->id.uuid, uuid))
            return true;
    return false;
}

/* A copied disk image, or a virtual machine that was started on another host. */
static bool is_another_machine(const struct cards *cards)
{
    size_t strangers = 0;

    FOR_EACH_OF(gpu, cards->node->gpus, cards->node->gpu_count) {
        if (gpu->sampled_ms && is_expected(json_object_get(cards->known, gpu->id.uuid)))
            return false;
        strangers += gpu->sampled_ms != 0;
    }
    return strangers > 0;
}

/* Until the driver speaks, a slot is taken to hold the card that it held last. */
static void place_card(struct cards *cards, const json_t *card, bool add_if_missing)
{
    const struct gpu_identity id = identity_from_json(card);
    struct gpu *gpu = node_gpu_at(cards->node, id.pci);

    if (node_gpu_by_uuid(cards->node, id.uuid))
        return;
    if (!gpu && add_if_missing && id.pci.known && (gpu = node_add_gpu(cards->node, id.pci))) {
        gpu->slot.was_on_bus = true;
        inventory_mark_lost(cards->node, gpu);
    }
    if (gpu && !gpu->id.uuid[0])
        gpu_identity_merge(&gpu->id, &id);
}

static void place_expected_cards(struct cards *cards)
{
    const struct node *node = cards->node;
    bool settled = node->host.bus_readable ? node->driver.state != DRIVER_STARTING
                                           : node->driver.state == DRIVER_UP;
    bool moved = settled && is_another_machine(cards);
    const char *uuid;
    json_t *card;

    json_object_foreach(cards->known, uuid, card) {
        if (moved)
            stop_expecting(cards, uuid);
        else if (is_expected(card))
            place_card(cards, card, settled);
    }
    cards->counted = settled;
}

/* A card that answers from another slot has left its name behind in the old one. */
static void clear_old_slots(struct node *node)
{
    for (size_t position = node->gpu_count; position-- > 0;) {
        struct gpu *gpu = &node->gpus[position];

        if (gpu->sampled_ms || !gpu->id.uuid[0] || !card_answers(node, gpu->id.uuid))
            continue;
        gpu->id = (struct gpu_identity){.pci = gpu->id.pci};
        gpu->recalled = false;
        if (!gpu->slot.on_bus)
            node_remove_gpu(node, gpu);
    }
}

void cards_recall(struct cards *cards)
{
    struct node *node = cards->node;

    clear_old_slots(node);
    if (!cards->counted)
        place_expected_cards(cards);
    FOR_EACH_OF(gpu, node->gpus, node->gpu_count) {
        if (gpu->recalled || !gpu->id.uuid[0])
            continue;
        const json_t *card = json_object_get(cards->known, gpu->id.uuid);
        if (card) {
            gpu_past_from_json(&gpu->past, json_object_get(card, "past"));
            gpu->fullest = fullest_from_json(json_object_get(card, "fullest"), node->now);
        }
        gpu->recalled = true;
        cards->stored_ms = 0;
    }
}

static void store_card(struct cards *cards, const struct gpu *gpu)
{
    json_t *card = identity_to_json(&gpu->id);

    json_put(card, "expected", json_true());
    json_put(card, "seen", json_time(cards->node->now.wall_ms));
    json_put(card, "past", gpu_past_to_json(&gpu->past));
    json_put(card, "fullest", fullest_to_json(&gpu->fullest, cards->node->now));
    documents_put(cards->documents, COLLECTION, gpu->id.uuid, json_incref(card));
    json_put(cards->known, gpu->id.uuid, card);
}

/* Those whose slot another card has taken are no longer expected; the oldest of them make room. */
static void forget_departed(struct cards *cards)
{
    const char *uuid, *oldest = NULL;
    int64_t oldest_ms = INT64_MAX;
    json_t *card;

    json_object_foreach(cards->known, uuid, card) {
        if (node_gpu_by_uuid(cards->node, uuid))
            continue;
        stop_expecting(cards, uuid);
        if (json_get_time(card, "seen") < oldest_ms) {
            oldest = uuid;
            oldest_ms = json_get_time(card, "seen");
        }
    }
    if (oldest && json_object_size(cards->known) > CARDS_MAX) {
        documents_put(cards->documents, COLLECTION, oldest, NULL);
        (void)json_object_del(cards->known, oldest);
    }
}

void cards_remember(struct cards *cards, bool all)
{
    const struct node *node = cards->node;

    /* A reset that went unrecorded would bring its logged fault back at the next start. */
    FOR_EACH_OF(gpu, node->gpus, node->gpu_count)
        all |= gpu->past.reset_ms > cards->stored_ms;
    if (!cards->counted ||
        !(all || !cards->stored_ms || node->now.steady_ms - cards->stored_ms >= STORE_EVERY_MS))
        return;

    cards->stored_ms = node->now.steady_ms;
    FOR_EACH_OF(gpu, node->gpus, node->gpu_count)
        if (gpu->sampled_ms && gpu->recalled)
            store_card(cards, gpu);
    if (node->host.bus_readable)
        forget_departed(cards);
}
