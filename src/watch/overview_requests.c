#include "watch/overview_requests.h"

#include "report/json.h"
#include "report/overview.h"

json_t *watch_overview(const struct watch *watch, bool with_report)
{
    json_t *overview = overview_json(&watch->node, &watch->assessment);

    if (with_report)
        json_put(overview, "report", report_json(&watch->node, &watch->assessment, REPORT_FULL));
    return overview;
}

static void show_overview(struct request *request)
{
    const struct watch *watch = request->watch;
    const bool brief = text_equal(json_get_text(request->body, "report"), "brief");
    json_t *overview = watch_overview(watch, !brief && json_object_get(request->body, "report"));

    if (brief)
        json_put(overview, "report", report_json(&watch->node, &watch->assessment, REPORT_BRIEF));
    request_reply(request, overview);
}

const struct request_route overview_routes[] = {
    {"/api/v1/overview", false, show_overview},
    {0},
};
