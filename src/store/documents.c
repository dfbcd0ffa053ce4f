#include "store/documents.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/sql.h"

/* Changes are {collection: {key: text, or null to delete}}. Only one commit runs at a time, so a
 * failed one can be put back under whatever has changed since. */
struct documents {
    struct store *store;
    json_t *noted, *writing;
    struct waiter *waiters; /* the first `writing_waiters` wait for the commit that is running */
    size_t waiter_count, writing_waiters;
    struct error trouble;
};

struct waiter {
    store_done_fn *done;
    void *context;
};

struct documents *documents_new(struct store *store)
{
    struct documents *documents = NEW(struct documents);

    *documents = (struct documents){store, json_object()};
    return documents;
}

void documents_leave_store(struct documents *documents)
{
    if (documents->store)
        store_drain(documents->store);
    documents->store = NULL;
}

void documents_free(struct documents *documents)
{
    if (!documents)
        return;
    documents_leave_store(documents);
    json_decref(documents->noted);
    free(documents->waiters);
    free(documents);
}

/* SQLite does not notice a changed digit, which would be another power limit. */
static uint32_t checksum_of(const char *text)
{
    return hash_bytes(HASH_START, text, strlen(text));
}

struct query {
    char collection[32], key[128]; /* the key is "" for all */
    json_t *results;
    void (*found)(void *context, json_t *body);
    void *context;
};

static int run_query(sqlite3 *db, void *context, struct error *err)
{
    struct query *query = context;
    AUTO_STATEMENT sqlite3_stmt *rows = NULL;

    int r = sql_prepare(
        db, "SELECT key, body, checksum FROM documents WHERE collection = ?1 AND ?2 IN ('', key)",
        &rows, err);
    if (r < 0)
        return r;
    (void)sqlite3_bind_text(rows, 1, query->collection, -1, SQLITE_STATIC);
    (void)sqlite3_bind_text(rows, 2, query->key, -1, SQLITE_STATIC);
    while ((r = sql_step(rows, err)) > 0) {
        const char *key = (const char *)sqlite3_column_text(rows, 0);
        const char *text = (const char *)sqlite3_column_text(rows, 1);
        bool sound = key && text && checksum_of(text) == sqlite3_column_int64(rows, 2);
        json_t *body = sound ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
        if (!body)
            return error_set(err, -EUCLEAN, "a document among the %s is damaged",
                             query->collection);
        json_put(query->results, key, body);
    }
    return r;
}

int documents_load(struct documents *documents, const char *collection, json_t **ret_all,
                   struct error *err)
{
    AUTO_JSON json_t *all = json_object();
    struct query query = {.results = all};

    TEXT_COPY(query.collection, collection);
    int r = documents->store ? store_run(documents->store, run_query, &query, err) : 0;
    if (r == 0)
        *ret_all = TAKE(all);
    return r;
}

static void hand_over_result(void *context, int result, const struct error *err)
{
    struct query *query = context;

    query->found(query->context, json_object_get(query->results, query->key));
    json_decref(query->results);
    free(query);
}

void documents_fetch(struct documents *documents, const char *collection, const char *key,
                     void (*found)(void *context, json_t *body), void *context)
{
    struct query *query = NEW(struct query);

    *query = (struct query){.results = json_object(), .found = found, .context = context};
    TEXT_COPY(query->collection, collection);
    TEXT_COPY(query->key, key);
    if (documents->store)
        store_submit(documents->store, run_query, hand_over_result, query);
    else
        hand_over_result(query, 0, NULL);
}

static json_t *collection_in(json_t *changes, const char *collection)
{
    if (!json_object_get(changes, collection))
        json_put(changes, collection, json_object());
    return json_object_get(changes, collection);
}

void documents_put(struct documents *documents, const char *collection, const char *key,
                   json_t *body)
{
    AUTO_JSON json_t *owned = body;
    AUTO_FREE char *text =
        owned ? json_dumps(owned, JSON_COMPACT | JSON_ENCODE_ANY | JSON_STYLE) : NULL;

    if (owned && !text) /* which must not pass for a deletion */
        log_line("cannot store %s among the %s: it is not valid JSON", key, collection);
    else if (documents->store)
        json_put(collection_in(documents->noted, collection), key,
                 text ? json_string_nocheck(text) : json_null());
}

static int write_document(sqlite3 *db, const char *collection, const char *key, const char *body,
                          struct error *err)
{
    AUTO_STATEMENT sqlite3_stmt *statement = NULL;

    int r = sql_prepare(db,
                        body ? "REPLACE INTO documents VALUES (?1, ?2, ?3, ?4)"
                             : "DELETE FROM documents WHERE collection = ?1 AND key = ?2",
                        &statement, err);
    if (r < 0)
        return r;
    (void)sqlite3_bind_text(statement, 1, collection, -1, SQLITE_STATIC);
    (void)sqlite3_bind_text(statement, 2, key, -1, SQLITE_STATIC);
    if (body) {
        (void)sqlite3_bind_text(statement, 3, body, -1, SQLITE_STATIC);
        (void)sqlite3_bind_int64(statement, 4, checksum_of(body));
    }
    return sql_step(statement, err);
}

static int write_changes(sqlite3 *db, void *context, struct error *err)
{
    const struct documents *documents = context;
    const char *collection, *key;
    json_t *changes, *body;

    json_object_foreach(documents->writing, collection, changes)
        json_object_foreach(changes, key, body) {
            int r = write_document(db, collection, key, json_string_value(body), err);
            if (r < 0)
                return r;
        }
    return 0;
}

static void start_commit(struct documents *documents);

static void finish_commit(void *context, int result, const struct error *err)
{
    struct documents *documents = context;
    const char *collection;
    json_t *changes;

    store_note_write(&documents->trouble, "incidents and targets", result, err);
    if (result < 0)
        json_object_foreach(documents->writing, collection, changes)
            (void)json_object_update_missing(collection_in(documents->noted, collection), changes);

    /* A waiter may commit again; that only queues it, because `writing` is still set. */
    for (; documents->writing_waiters > 0; documents->writing_waiters--) {
        const struct waiter first = documents->waiters[0];
        memmove(documents->waiters, documents->waiters + 1,
                --documents->waiter_count * sizeof(first));
        if (first.done)
            first.done(first.context, result, err);
    }
    json_decref(TAKE(documents->writing));
    if (documents->waiter_count > 0)
        start_commit(documents);
}

static void start_commit(struct documents *documents)
{
    documents->writing = TAKE_AS(documents->noted, json_object());
    documents->writing_waiters = documents->waiter_count;
    store_submit(documents->store, write_changes, finish_commit, documents);
}

void documents_commit(struct documents *documents, store_done_fn *done, void *context)
{
    if (!documents->store) {
        if (done)
            done(context, -ENOENT, &(struct error){"there is no usable store"});
        return;
    }
    if (done || documents->waiter_count == documents->writing_waiters)
        *APPEND(documents->waiters, documents->waiter_count) = (struct waiter){done, context};
    if (!documents->writing)
        start_commit(documents);
}

bool documents_have_changes(const struct documents *documents)
{
    return json_object_size(documents->noted) > 0;
}

bool documents_are_settled(const struct documents *documents)
{
    return !documents->writing && !documents_have_changes(documents);
}

const char *documents_trouble(const struct documents *documents)
{
    return documents->trouble.message;
}
