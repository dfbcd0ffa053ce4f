/* feed.h - an overview each second: from the agent, or while there is none, from the GPUs
 * themselves. It waits for neither, changes nothing, and stores nothing. */
#pragma once

#include "base/json.h"
#include "config/places.h"

#include <event2/event.h>

struct feed;

struct feed_news {
    json_t *overview;    /* borrowed; NULL if there is none this second */
    bool direct;         /* it does not come from an agent */
    const char *trouble; /* why there is none */
};

typedef void feed_listener(void *context, const struct feed_news *news);

/* Fails if there is no agent, and the configuration or the root cannot be read. */
MUST_CHECK int feed_new(struct event_base *base, const struct places *places,
                        feed_listener *listener, void *context, struct feed **ret_feed,
                        struct error *err);
void feed_free(struct feed *feed);

/* Whether overviews hold the full report, which costs many times as much. */
void feed_want_report(struct feed *feed, bool wanted);
