/* timeline.c - what happened when: Xids, driver loads, incidents and settings. */
#include "base/memory.h"
#include "base/moment.h"
#include "watch/routes/routes.h"

#define MARKS_MAX 500 /* in one answer */

/* Times in this form sort as text. */
struct excerpt {
    struct phrase since, until;
    struct entry {
        json_t *mark;
    } * entries;
    size_t count;
};

/* Takes over the reference. */
static void offer(struct excerpt *excerpt, json_t *mark)
{
    const char *first = json_get_text(mark, "time"), *last = json_get_text(mark, "last");

    if (strcmp(*last ? last : first, excerpt->since.text) >= 0 &&
        strcmp(first, excerpt->until.text) <= 0)
        APPEND(excerpt->entries, excerpt->count)->mark = mark;
    else
        json_decref(mark);
}

static void offer_incident(struct excerpt *excerpt, const struct incident *incident)
{
    const int gpu = incident->of_one_gpu ? incident->gpu_index : -1;
    const struct phrase name = incident_name(incident->number);
    AUTO_FREE char *opened = xasprintf("%s: %s", name.text, incident->opening);

    offer(excerpt, timeline_mark("incident", incident->opened_wall_ms, gpu, opened));
    if (incident->state != INCIDENT_OPEN)
        offer(excerpt,
              timeline_mark(
                  "closed", incident->closed_wall_ms, gpu,
                  phrase_format("%s %s", name.text, incident_state_names[incident->state]).text));
}

/* A line of the reconciler's log: a time, then "GPU 3 power-limit: …" or other words. */
static void offer_change(struct excerpt *excerpt, const char *line)
{
    const char *words = strchr(line, ' '), *gpu = words ? text_after(words, " GPU ") : NULL;

    if (words)
        offer(excerpt,
              json_pack("{ss ss% so ss}", "kind", "setting", "time", line, (size_t)(words - line),
                        "gpu", gpu ? json_integer(strtol(gpu, NULL, 10)) : json_null(), "text",
                        words + 1));
}

static void offer_all(struct excerpt *excerpt, const struct watch *watch)
{
    const char *key;
    json_t *each;
    size_t i;

    json_object_foreach(watch->timeline.bursts, key, each)
        offer(excerpt, json_incref(each));
    FOR_EACH_OF(incident, watch->ledger.incidents, watch->ledger.count)
        if (incident->opened_wall_ms)
            offer_incident(excerpt, incident);
    json_array_foreach(watch->reconciler.log, i, each)
        offer_change(excerpt, json_string_value(each) ?: "");
}

static int newest_first(const void *a, const void *b)
{
    const struct entry *first = a, *second = b;

    return strcmp(json_get_text(second->mark, "time"), json_get_text(first->mark, "time"));
}

static int read_bound(const struct request *request, const char *name, const char *otherwise,
                      struct phrase *ret_time, struct error *err)
{
    const char *text = json_get_text(request->body, name);
    int64_t wall_ms;

    if (moment_parse(*text ? text : otherwise, request->watch->node.now.wall_ms, &wall_ms, err) < 0)
        return error_wrap(err, -EINVAL, "%s", name);
    *ret_time = time_text(wall_ms);
    return 0;
}

static void show_timeline(struct request *request)
{
    struct excerpt excerpt = {0};
    struct error err;

    if (read_bound(request, "since", "1h", &excerpt.since, &err) < 0 ||
        read_bound(request, "until", "now", &excerpt.until, &err) < 0) {
        request_refuse(request, -EINVAL, "%s", err.message);
        return;
    }
    offer_all(&excerpt, request->watch);
    if (excerpt.count > 1)
        qsort(excerpt.entries, excerpt.count, sizeof(struct entry), newest_first);

    json_t *marks = json_array();
    FOR_EACH_OF(entry, excerpt.entries, excerpt.count)
        if (json_array_size(marks) < MARKS_MAX)
            json_push(marks, entry->mark);
        else
            json_decref(entry->mark);
    free(excerpt.entries);
    request_reply(request,
                  json_pack("{so sI}", "marks", marks, "total", (json_int_t)excerpt.count));
}

const struct request_route timeline_routes[] = {
    {"/api/v1/timeline", false, show_timeline},
    {0},
};
