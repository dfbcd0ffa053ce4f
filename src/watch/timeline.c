#include "watch/timeline.h"

#include "watch/watch.h"

#include <inttypes.h>

#define COLLECTION "timeline"
#define BURSTS_MAX 1000

int timeline_load(struct watch *watch, struct error *err)
{
    timeline_free(&watch->timeline);
    return documents_load(watch->documents, COLLECTION, &watch->timeline.bursts, err);
}

void timeline_free(struct timeline *timeline)
{
    json_decref(timeline->bursts);
    *timeline = (struct timeline){0};
}

json_t *timeline_mark(const char *kind, int64_t wall_ms, int gpu, const char *text)
{
    return json_pack("{ss so so so}", "kind", kind, "time", json_time(wall_ms), "gpu",
                     gpu < 0 ? json_null() : json_integer(gpu), "text", json_text(text));
}

static json_t *burst_json(const struct node *node, const struct event_tally *tally)
{
    const struct event *event = &tally->first;
    const struct gpu *gpu = node_gpu_at(node, event->pci);
    AUTO_BUFFER struct buffer text = {0};

    if (event->kind == EVENT_DRIVER_LOADED)
        buffer_printf(&text, "Driver %s was loaded", event->note);
    else
        buffer_printf(&text, "%s %d on %s", event->kind == EVENT_XID ? "Xid" : "SXid", event->code,
                      (gpu ? phrase_format("GPU %d", gpu->index) : pci_text(event->pci)).text);
    if (event->process.name[0])
        buffer_printf(&text, ", in %s", event->process.name);
    if (tally->count > 1)
        buffer_printf(&text, ", %" PRIu64 " times", tally->count);

    json_t *mark = timeline_mark(event->kind == EVENT_DRIVER_LOADED ? "driver" : "xid",
                                 event->wall_ms, gpu ? gpu->index : -1, text.data);
    if (tally->count > 1)
        json_put(mark, "last", json_time(tally->last_wall_ms));
    return mark;
}

static void forget_oldest(struct watch *watch)
{
    const char *key, *oldest_key = NULL, *oldest = NULL;
    const json_t *burst;

    json_object_foreach(watch->timeline.bursts, key, burst) {
        if (!oldest || strcmp(json_get_text(burst, "time"), oldest) < 0) {
            oldest = json_get_text(burst, "time");
            oldest_key = key;
        }
    }
    documents_put(watch->documents, COLLECTION, oldest_key, NULL);
    (void)json_object_del(watch->timeline.bursts, oldest_key);
}

/* A flood is written only once a minute. The log is read again after a restart, hence the key. */
static void note_burst(struct watch *watch, const struct event_tally *tally)
{
    const struct event *event = &tally->first;
    const struct phrase key = phrase_format("%.8s %" PRId64 " %d", watch->node.host.boot_id,
                                            event->moment.record ?: event->wall_ms, event->code);
    const json_t *known = json_object_get(watch->timeline.bursts, key.text);
    const int64_t known_ms = json_get_time(known, "last");
    json_t *burst = burst_json(&watch->node, tally);

    if (!known || (tally->count > 1 && known_ms / MINUTE_MS != tally->last_wall_ms / MINUTE_MS))
        documents_put(watch->documents, COLLECTION, key.text, json_incref(burst));
    json_put(watch->timeline.bursts, key.text, burst);
    if (json_object_size(watch->timeline.bursts) > BURSTS_MAX)
        forget_oldest(watch);
}

static bool is_marked(const struct event *event)
{
    return event->wall_ms && (event->kind == EVENT_XID || event->kind == EVENT_SXID ||
                              event->kind == EVENT_DRIVER_LOADED);
}

void timeline_update(struct watch *watch)
{
    const struct event_log *log = &watch->node.events;
    struct timeline *timeline = &watch->timeline;

    /* Until the driver has been tried, an address may have no index yet. */
    if (timeline->order == log->order || watch->node.driver.state == DRIVER_STARTING)
        return;
    timeline->bursts = timeline->bursts ?: json_object();
    FOR_EACH_OF(tally, log->tallies, log->tally_count)
        if (tally->last_order > timeline->order && is_marked(&tally->first))
            note_burst(watch, tally);
    timeline->order = log->order;
}
