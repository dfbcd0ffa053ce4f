/* notify.c - how the routes of [notify] sections fare, and a test of one. */
#include "watch/dispatch/dispatch.h"
#include "watch/routes/routes.h"

static void list(struct request *request)
{
    const struct node *node = &request->watch->node;
    json_t *routes = json_array();

    FOR_EACH_OF(delivery, node->deliveries, node->delivery_count)
        json_push(routes,
                  json_pack("{ss sI sI so so}", "route", delivery->name, "queued",
                            (json_int_t)delivery->queued, "dropped", (json_int_t)delivery->dropped,
                            "succeeded", json_time(delivery->succeeded_wall_ms), "error",
                            json_text(delivery->error)));
    request_reply(request, json_pack("{so}", "routes", routes));
}

static void test(struct request *request)
{
    const char *name = json_get_text(request->body, "route");
    const struct notify_route *route;
    struct error err;

    if (notify_routes_find(&request->watch->config.routes, name, &route, &err) < 0)
        request_refuse(request, -ENOENT, "%s", err.message);
    else
        dispatch_test(request, route);
}

const struct request_route notification_routes[] = {
    {"/api/v1/notify", false, list},
    {"/api/v1/notify/test", true, test},
    {0},
};
