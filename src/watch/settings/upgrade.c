#include "watch/settings/upgrade.h"

/* The target of this slot's card, or else of a card that it has replaced; or NULL. */
static const struct target *target_of_slot(const struct targets *targets, json_t *cards,
                                           const char *own_uuid, enum setting setting)
{
    const char *pci = json_get_text(json_object_get(cards, own_uuid), "pci"), *uuid;
    const struct target *found = target_find(&targets->entries, own_uuid, setting, LAYER_SET);
    json_t *card;

    json_object_foreach(cards, uuid, card)
        if (!found && json_says(card, "pci", pci))
            found = target_find(&targets->entries, uuid, setting, LAYER_SET);
    return found;
}

static const struct target *common_target(const struct targets *targets, json_t *cards,
                                          enum setting setting)
{
    const struct target *common = NULL;
    const char *uuid;
    json_t *card;

    json_object_foreach(cards, uuid, card) {
        if (!json_get_flag(card, "expected"))
            continue;
        const struct target *own = target_of_slot(targets, cards, uuid, setting);
        if (!own || (common && !setting_value_equal(own->value, common->value)))
            return NULL;
        common = own;
    }
    return common;
}

void upgrade_targets(struct targets *targets, json_t *cards)
{
    FOR_EACH_SETTING(setting) {
        const struct target *common = common_target(targets, cards, setting);

        if (common)
            targets_set_for_node(targets, *common);
    }
}
