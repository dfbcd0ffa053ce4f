#include "model/dossier.h"

#include "base/memory.h"
#include "model/finding_json.h"

static void read_gpu(const json_t *entry, struct gpu *gpu)
{
    const json_t *links = json_object_get(entry, "nvlinks");

    gpu->index = (int)json_get_integer(entry, "index");
    gpu->id = identity_from_json(entry);
    gpu->id.architecture = (enum architecture)json_get_integer(entry, "architecture");
    gpu->id.virtualization = (enum virtualization)json_get_integer(entry, "virtualization");
    for (enum gpu_state state = 0; state < GPU_STATE_COUNT; state++)
        if (json_says(entry, "state", gpu_state_name(state)))
            gpu->state = state;
    absences_from_json(json_object_get(entry, "absent"), gpu->readings);
    readings_from_json(json_object_get(entry, "readings"), signals, SIGNAL_COUNT, gpu->readings, 0);

    gpu->link_count = MIN(json_array_size(links), NVLINKS_MAX);
    for (size_t i = 0; i < gpu->link_count; i++) {
        const json_t *link = json_array_get(links, i);
        readings_from_json(link, link_signals, LINK_SIGNAL_COUNT, gpu->links[i], 0);
        (void)pci_parse(json_get_text(link, "peer"), &gpu->link_peers[i]);
    }
}

static void read_driver(const json_t *object, struct node *node)
{
    struct driver *driver = &node->driver;

    for (enum driver_state state = 0; state < DRIVER_STATE_COUNT; state++)
        if (json_says(object, "state", driver_state_name(state)))
            driver->state = state;
    TEXT_COPY(driver->version, json_get_text(object, "version"));
    TEXT_COPY(driver->disk_version, json_get_text(object, "disk_version"));
    TEXT_COPY(driver->library_version, json_get_text(object, "library_version"));
    TEXT_COPY(node->host.fabric_manager.version, json_get_text(object, "fabric_manager_version"));
}

static void read_finding(const json_t *entry, struct dossier *dossier)
{
    struct assessment *assessment = &dossier->assessment;
    struct finding *finding = APPEND(assessment->findings, assessment->finding_count);
    const json_t *position;
    size_t i;

    *finding = finding_from_json(entry);
    json_array_foreach(json_object_get(entry, "gpus"), i, position)
        if ((uint64_t)json_integer_value(position) < dossier->node.gpu_count)
            gpu_set_add(&finding->gpus, (size_t)json_integer_value(position));
    FOR_EACH_OF(gpu, dossier->node.gpus, dossier->node.gpu_count)
        gpu->recent.utilization_stuck |=
            text_equal(finding->rule, STUCK_UTILIZATION_RULE) &&
            gpu_set_has(&finding->gpus, node_position(&dossier->node, gpu));
}

int dossier_from_report(json_t *report, struct dossier *dossier, struct error *err)
{
    const json_t *gpus = json_object_get(report, "gpus"), *entry;
    struct node *node = &dossier->node;
    size_t i;

    dossier->report = report;
    if (json_get_integer(report, "schema") != 1 || !json_is_array(gpus) ||
        json_array_size(gpus) > GPUS_MAX)
        return error_set(err, -EBADMSG, "this is no report that this gpukeel can read");

    TEXT_COPY(node->name, json_get_text(report, "node"));
    node->origin = json_says(report, "source", "agent") ? ORIGIN_WATCHED : ORIGIN_ONE_LOOK;
    node->now.wall_ms = json_get_time(report, "time");
    read_driver(json_object_get(report, "driver"), node);
    json_array_foreach(gpus, i, entry)
        read_gpu(entry, APPEND(node->gpus, node->gpu_count));
    json_array_foreach(json_object_get(report, "findings"), i, entry)
        read_finding(entry, dossier);
    return 0;
}

void dossier_free(struct dossier *dossier)
{
    json_decref(TAKE(dossier->report));
    node_free(&dossier->node);
    assessment_free(&dossier->assessment);
    topology_free(&dossier->topology);
}

const json_t *dossier_gpu_json(const struct dossier *dossier, const struct gpu *gpu)
{
    return json_array_get(json_object_get(dossier->report, "gpus"),
                          node_position(&dossier->node, gpu));
}
