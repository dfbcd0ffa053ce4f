#include "model/claim.h"

#include "base/memory.h"
#include "model/node.h"

/* What follows "nvidiaN" in GKE's name for this GPU, or NULL. */
static const char *after_device_file(const struct claim *claim, const struct gpu *gpu)
{
    const char *rest =
        text_after(claim->device, phrase_format("nvidia%d", gpu->id.minor_plus_one - 1).text);

    return rest && (!*rest || *rest == '/') ? rest : NULL;
}

const struct instance *claim_instance(const struct claim *claim, const struct gpu *gpu)
{
    const char *rest = gpu->instance_count ? after_device_file(claim, gpu) : NULL;

    FOR_EACH_OF(instance, gpu->instances, gpu->instance_count)
        if (text_equal(claim->device, instance->uuid) ||
            (rest && text_equal(rest, phrase_format("/gi%d", instance->id.gpu_instance).text)))
            return instance;
    return NULL;
}

bool claim_is_on(const struct claim *claim, const struct gpu *gpu)
{
    if (text_after(claim->device, "nvidia"))
        return after_device_file(claim, gpu);
    return text_equal(claim->device, gpu->id.uuid) || claim_instance(claim, gpu);
}

const struct claim *claim_of_sole_pod(const struct node *node, const struct gpu *gpu)
{
    const struct claim *first = NULL;

    FOR_EACH_OF(claim, node->claims, node->claim_count) {
        if (!claim_is_on(claim, gpu))
            continue;
        first = first ?: claim;
        if (!text_equal(claim->pod, first->pod) || !text_equal(claim->namespace, first->namespace))
            return NULL;
    }
    return first;
}

static void add_claim(struct node *node, const json_t *entry)
{
    static const char *const replica_marks[] = {"::", "/vgpu"};
    struct claim claim = {0};
    const char *device = json_get_text(entry, "device");
    size_t length = strlen(device);

    FOR_EACH(mark, replica_marks)
        if (strstr(device, *mark))
            length = MIN(length, (size_t)(strstr(device, *mark) - device));
    text_copy(claim.device, MIN(length + 1, sizeof(claim.device)), device);
    TEXT_COPY(claim.namespace, json_get_text(entry, "namespace"));
    TEXT_COPY(claim.pod, json_get_text(entry, "pod"));
    TEXT_COPY(claim.container, json_get_text(entry, "container"));

    FOR_EACH_OF(other, node->claims, node->claim_count)
        if (memcmp(other, &claim, sizeof(claim)) == 0)
            return;
    if (claim.device[0] && claim.pod[0] && node->claim_count < CLAIMS_MAX)
        *APPEND(node->claims, node->claim_count) = claim;
}

void claims_from_json(struct node *node, const json_t *array)
{
    const json_t *entry;
    size_t i;

    free(TAKE(node->claims));
    node->claim_count = 0;
    json_array_foreach(array, i, entry)
        add_claim(node, entry);
}

json_t *claims_to_json(const struct node *node, const struct gpu *gpu)
{
    json_t *array = json_array();

    FOR_EACH_OF(claim, node->claims, node->claim_count) {
        const struct instance *instance = claim_instance(claim, gpu);

        if (claim_is_on(claim, gpu))
            json_push(array,
                      json_pack("{so so so so}", "namespace", json_text(claim->namespace), "pod",
                                json_text(claim->pod), "container", json_text(claim->container),
                                "mig_uuid", json_text(instance ? instance->uuid : NULL)));
    }
    return array;
}
