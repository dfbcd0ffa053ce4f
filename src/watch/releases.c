#include "watch/releases.h"

#include "base/log.h"
#include "model/finding_json.h"
#include "model/persistence.h"
#include "model/platform.h"
#include "model/selection.h"

#include <inttypes.h>

#define COLLECTION "releases"

/* The GPU's place in the release's list, or -1. A GPU without an address is known by its index. */
static int place_in(const json_t *release, const struct gpu *gpu)
{
    const json_t *entry;
    size_t i;

    json_array_foreach(json_object_get(release, "gpus"), i, entry)
        if (gpu->id.pci.known ? text_equal(json_get_text(entry, "pci"), pci_text(gpu->id.pci).text)
                              : json_get_integer(entry, "index") == gpu->index)
            return (int)i;
    return -1;
}

static bool is_released(json_t *releases, const struct gpu *gpu)
{
    const char *id;
    json_t *release;

    json_object_foreach(releases, id, release)
        if (json_get_flag(release, "all") || place_in(release, gpu) >= 0)
            return true;
    return false;
}

/* Write one release through to the store; NULL removes it. */
static void put(struct watch *watch, const char *id, json_t *release)
{
    documents_put(watch->documents, COLLECTION, id, json_deep_copy(release));
    if (release)
        (void)json_object_set(watch->releases, id, release);
    else
        (void)json_object_del(watch->releases, id);
}

int releases_load(struct watch *watch, struct error *err)
{
    AUTO_JSON json_t *stored = NULL;

    int r = documents_load(watch->documents, COLLECTION, &stored, err);
    if (r == 0)
        (void)json_object_update(watch->releases, stored);
    return r;
}

/* The steady clock goes on across a restart of the agent, and nobody sets it. */
static bool is_over(const json_t *release, const struct node *node)
{
    int64_t left_ms = json_get_integer(release, "deadline_ms") - node->now.steady_ms;

    return left_ms <= 0 || left_ms > json_get_integer(release, "duration_ms") + MINUTE_MS ||
           !text_equal(json_get_text(release, "boot"), node->host.boot_id);
}

static void expire(struct watch *watch)
{
    const char *id;
    json_t *release;
    void *next;

    json_object_foreach_safe(watch->releases, next, id, release)
    {
        if (!is_over(release, &watch->node))
            continue;
        log_line("the release by %s has expired", json_get_text(release, "by"));
        put(watch, id, NULL);
        documents_commit(watch->documents, NULL, NULL);
    }
}

static void mark_node(struct node *node, json_t *releases)
{
    struct release_state *state = &node->release;
    const char *id;
    json_t *release;

    *state = (struct release_state){.active = json_object_size(releases) > 0,
                                    .active_ms = node->now.steady_ms};
    json_object_foreach(releases, id, release) {
        int64_t until_wall_ms = json_get_time(release, "until");

        /* Without the bus, a probe cannot open some GPUs and leave others. */
        state->whole |= json_get_flag(release, "all") || !node->host.bus_readable;
        if (until_wall_ms > state->until_wall_ms) {
            state->until_wall_ms = until_wall_ms;
            TEXT_COPY(state->by, json_get_text(release, "by"));
        }
    }
}

void releases_apply(struct watch *watch)
{
    struct node *node = &watch->node;
    bool none_left = true;

    if (!node->release.active && json_object_size(watch->releases) == 0)
        return;
    expire(watch);
    mark_node(node, watch->releases);
    FOR_EACH_OF(gpu, node->gpus, node->gpu_count) {
        gpu->released = node->release.whole || is_released(watch->releases, gpu);
        none_left &= gpu->released || gpu->state == GPU_PASSED_THROUGH;
    }
    node->release.whole |= node->release.active && none_left;
}

static json_t *gpu_entries(const struct node *node, const struct gpu_set *set)
{
    json_t *entries = json_array();

    FOR_EACH_OF(gpu, node->gpus, node->gpu_count)
        if (gpu_set_has(set, node_position(node, gpu)))
            json_push(entries, released_gpu_to_json(gpu));
    return entries;
}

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
    if (request->watch->store && !request->watch->node.store_error[0])
        request_commit(request, answer);
    else
        request_reply(request, answer);
}

/* Returns a new reference. */
static json_t *add_release(struct watch *watch, const char *id, const struct gpu_set *set,
                           const char *by, int64_t duration_ms, bool stops_persistenced)
{
    const struct instant now = clock_now();
    struct node *node = &watch->node;
    json_t *release = json_pack(
        "{ss so sb so so so sI sI sb}", "id", id, "gpus", gpu_entries(node, set), "all",
        gpu_set_count(set) == node->gpu_count, "by", json_text(by), "boot",
        json_text(node->host.boot_id), "until", json_time(now.wall_ms + duration_ms), "duration_ms",
        (json_int_t)duration_ms, "deadline_ms", (json_int_t)now.steady_ms + duration_ms,
        "stops_persistenced", stops_persistenced);

    AUTO_BUFFER struct buffer names = {0};
    gpu_set_describe(set, node, &names);
    log_line("%s released %s for at most %s", by, names.length ? names.data : "the driver",
             duration_text(duration_ms).text);
    put(watch, id, release);
    node->release.let_go = false;
    return release;
}

void releases_begin(struct watch *watch, const char *id, const char *by, int64_t duration_ms)
{
    const json_t *running = json_object_get(watch->releases, id);
    struct gpu_set all = {0};

    for (size_t position = 0; position < watch->node.gpu_count; position++)
        gpu_set_add(&all, position);
    if (!running || is_over(running, &watch->node))
        json_decref(add_release(watch, id, &all, by, duration_ms, false));
}

void releases_end(struct watch *watch, const char *id)
{
    const json_t *release = json_object_get(watch->releases, id);

    if (!release)
        return;
    log_line("%s ended a release", json_get_text(release, "by"));
    put(watch, id, NULL);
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
    reply(request, add_release(watch, phrase_format("%" PRId64, number).text, set,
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
        int place = gpu_set_has(set, position) ? place_in(release, gpu) : -1;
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
        if (taken[position] && !is_released(remaining, &node->gpus[position]))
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
            put(watch, id, json_object_get(remaining, id));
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
