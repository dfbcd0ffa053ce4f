/* documents.h - JSON documents in the store, by collection and key: incidents, cards and targets.
 *
 * Changes are gathered and written together. Those that could not be written, as on a full disk,
 * are kept and go out with the next commit. */
#pragma once

#include "base/json.h"
#include "store/store.h"

struct documents;

/* `store` may be NULL: nothing is then kept, and commits fail. */
struct documents *documents_new(struct store *store);
void documents_free(struct documents *documents);

/* Go on as if there had never been a store. */
void documents_leave_store(struct documents *documents);

/* An object of all documents in a collection, by key. Waits for the disk. */
MUST_CHECK int documents_load(struct documents *documents, const char *collection, json_t **ret_all,
                              struct error *err);

/* Note a document's new body, and take over the reference; NULL deletes it. */
void documents_put(struct documents *documents, const char *collection, const char *key,
                   json_t *body);

/* Write all noted changes in one transaction. `done` may be NULL, and may be called at once. */
void documents_commit(struct documents *documents, store_done_fn *done, void *context);
bool documents_have_changes(const struct documents *documents);

/* Whether all that was noted is on the disk. */
bool documents_are_settled(const struct documents *documents);

/* Why the last commit failed, or "". */
const char *documents_trouble(const struct documents *documents);

/* Read one document without waiting. `found` borrows it, and gets NULL if there is none. */
void documents_fetch(struct documents *documents, const char *collection, const char *key,
                     void (*found)(void *context, json_t *body), void *context);
