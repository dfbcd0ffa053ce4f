#include "watch/report.h"

#include "judge/admission.h"

static json_t *admission_json(const struct watch *watch, const struct gpu *gpu)
{
    const struct node *node = &watch->node;
    const struct admission admission =
        admission_decide(node, &watch->assessment, &watch->config.policy, gpu);

    return json_pack(
        "{ss sb sb sb so so}", "standing", standing_names[admission.standing], "admits",
        admission.admits, "drains", admission.drains, "resumes", admission.resumes, "finding",
        admission.cause ? json_integer(admission.cause - watch->assessment.findings) : json_null(),
        "gpu", admission.gpu ? json_integer(admission.gpu - node->gpus) : json_null());
}

json_t *watch_report(const struct watch *watch, enum report_detail detail)
{
    const struct node *node = &watch->node;
    json_t *report = report_json(node, &watch->assessment, detail);

    json_put(report, "admission", admission_json(watch, NULL));
    FOR_EACH_OF(gpu, node->gpus, node->gpu_count)
        json_put(json_array_get(json_object_get(report, "gpus"), node_position(node, gpu)),
                 "admission", admission_json(watch, gpu));
    return report;
}
