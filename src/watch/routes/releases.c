/* releases.c - begin, list and end releases, as docs/maintenance.md describes them. */
#include "watch/releases.h"
#include "base/log.h"
#include "model/persistence.h"
#include "model/platform.h"
#include "model/selection.h"
#include "watch/routes/routes.h"

#include <inttypes.h>

#define RELEASES_MAX 64

/* Refuses the request, if it returns false. */
static bool select_gpus(struct request *request, struct gpu_set *ret_set)
{
    const struct node *node = &request->watch->node;
    const char *selection = json_get_text(request->body, "gpus");
    struct error err;

    *ret_set = (struct gpu_set){0};
    for (size_t position = 0; !*selection && position < node->gpu_count; position++)
        gpu_set_add(ret_set, position);
    if (!*selection || selection_resolve(selection, node, ret_set, &err) == 0)
        return true;
    request_refuse(request, -EINVAL, "%s", err.message);
    return false;
}

static bool has_coherent_memory(const struct node *node)
{
    FOR_EACH_OF(gpu, node->gpus, node->gpu_count)
        if (product_shares_memory(platform_product(node, gpu)))
            return true;
    return false;
}

static bool keeps_daemon_stopped(json_t *releases)
{
    const char *id;
    json_t *release;

    json_object_foreach(releases, id, release)
        if (json_get_flag(release, "stops_persistenced"))
            return true;
    return false;
}

/* A full disk must not stand in the way of maintenance. */
static void reply(struct request *request, json_t *answer)
{
    if (request->watch->store && !*documents_trouble(request->watch->documents))
        request_commit(request, answer);
    else
        request_reply(request, answer);
}

static void grant(struct request *request, const struct gpu_set *set, int64_t duration_ms)
{
    struct watch *watch = request->watch;
    int64_t number = clock_now().wall_ms;

    /* It is started again only if it ran, now or before another release stopped it. */
    bool stops = json_get_flag(request->body, "stop_persistenced") &&
                 (json_get_flag(request->body, "persistenced_runs") ||
                  keeps_daemon_stopped(watch->releases));
    while (json_object_get(watch->releases, phrase_format("%" PRId64, number).text))
        number++;
    reply(request, releases_add(watch, phrase_format("%" PRId64, number).text, set,
                                request->caller.name, duration_ms, stops));
}

static void begin(struct request *request)
{
    const int64_t duration_ms = json_get_integer(request->body, "duration_ms");
    struct watch *watch = request->watch;
    struct gpu_set set;

    if (duration_ms <= 0 || duration_ms > RELEASE_LONGEST_MS)
        request_refuse(request, -EINVAL, "a release lasts at most %s, given as duration_ms",
                       duration_text(RELEASE_LONGEST_MS).text);
    else if (json_object_size(watch->releases) >= RELEASES_MAX)
        request_refuse(request, -EBUSY,
                       "there are %d releases already; `gpukeel release --end` ends them",
                       RELEASES_MAX);
    else if (json_get_flag(request->body, "stop_persistenced") && has_coherent_memory(&watch->node))
        request_refuse(request, -EINVAL, "%s", PERSISTENCE_NEEDED_ON_GRACE);
    else if (select_gpus(request, &set))
        grant(request, &set, duration_ms);
}

/* Move these GPUs' entries from a release to `taken`, by their positions. */
static void take_back(const struct node *node, const struct gpu_set *set, json_t *release,
                      json_t *taken[])
{
    json_t *entries = json_object_get(release, "gpus");

    FOR_EACH_OF(gpu, node->gpus, node->gpu_count) {
        const size_t position = node_position(node, gpu);
        int place = gpu_set_has(set, position) ? release_place_of(release, gpu) : -1;
        if (place < 0)
            continue;
        if (!taken[position])
            taken[position] = json_incref(json_array_get(entries, (size_t)place));
        (void)json_array_remove(entries, (size_t)place);
        json_put(release, "all", json_false());
    }
}

/* Those that another release still covers have not returned. */
static json_t *returned_gpus(const struct node *node, json_t *remaining, json_t *taken[])
{
    json_t *returned = json_array();

    for (size_t position = 0; position < node->gpu_count; position++) {
        if (taken[position] && !releases_cover(remaining, &node->gpus[position]))
            (void)json_array_append(returned, taken[position]);
        json_decref(taken[position]);
    }
    return returned;
}

/* What would be left of the releases. */
static json_t *without(const struct request *request, const struct gpu_set *set, json_t *taken[])
{
    const char *only = json_get_text(request->body, "id"), *id;
    const bool entirely = !*json_get_text(request->body, "gpus");
    json_t *remaining = json_deep_copy(request->watch->releases), *release;
    void *next;

    json_object_foreach_safe(remaining, next, id, release)
    {
        if (*only && !text_equal(only, id))
            continue;
        take_back(&request->watch->node, set, release, taken);
        if (entirely || json_array_size(json_object_get(release, "gpus")) == 0)
            (void)json_object_del(remaining, id);
    }
    return remaining;
}

static void end(struct request *request)
{
    struct watch *watch = request->watch;
    json_t *taken[GPUS_MAX] = {0}, *release;
    struct gpu_set set;
    const char *id;
    void *next;

    if (!select_gpus(request, &set))
        return;
    AUTO_JSON json_t *remaining = without(request, &set, taken);
    const bool ended = !json_equal(remaining, watch->releases);
    json_t *answer =
        json_pack("{sb so sb}", "ended", ended, "gpus",
                  returned_gpus(&watch->node, remaining, taken), "start_persistenced",
                  keeps_daemon_stopped(watch->releases) && !keeps_daemon_stopped(remaining));

    if (ended && !json_get_flag(request->body, "dry_run")) {
        log_line("%s ended a release", request->caller.name);
        json_object_foreach_safe(watch->releases, next, id, release)
            releases_put(watch, id, json_object_get(remaining, id));
    }
    reply(request, answer);
}

static void list(struct request *request)
{
    const struct release_state *state = &request->watch->node.release;

    request_reply(request, json_pack("{sO sb so}", "releases", request->watch->releases, "let_go",
                                     state->let_go, "stuck_in", json_text(state->stuck_in)));
}

const struct request_route release_routes[] = {
    {"/api/v1/releases", false, list},
    {"/api/v1/releases/begin", true, begin},
    {"/api/v1/releases/end", true, end},
    {0},
};
