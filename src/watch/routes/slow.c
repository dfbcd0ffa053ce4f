/* slow.c - why a job is slow, and why one ran out of memory. */
#include "judge/slow/slow.h"
#include "judge/out_of_memory.h"
#include "watch/routes/routes.h"
#include "watch/slow.h"

static void handle_why_slow(struct request *request)
{
    const struct watch *watch = request->watch;
    json_t *answer = NULL;
    struct error err;
    int64_t pid;

    /* A query's parameters are text. */
    if (text_to_integer(json_get_text(request->body, "pid"), 10, &pid) == 0)
        json_put(request->body, "pid", json_integer(pid));

    int r = slow_explain(&watch->node, &watch->config.policy, request->body, &answer, &err);
    if (r < 0)
        request_refuse(request, r, "%s", err.message);
    else
        request_reply(request, answer);
}

static void handle_out_of_memory(struct request *request)
{
    struct shortage shortage = shortage_from_json(request->body);

    request_reply(request, out_of_memory_explain(&request->watch->node, &shortage));
}

const struct request_route slow_routes[] = {
    {SLOW_ROUTE, false, handle_why_slow},
    {OUT_OF_MEMORY_ROUTE, false, handle_out_of_memory},
    {0},
};
