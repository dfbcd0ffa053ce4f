/* store.h - the SQLite file in the state directory, behind a thread of its own.
 *
 * Only the holder of the directory's lock writes it, and each commit is in that one file. A file
 * that is corrupt, empty or of a newer format is refused and left as it is. */
#pragma once

#include "base/error.h"

#include <sqlite3.h>

#define STORE_FILE "gpukeel.db"

struct store;

struct store_options {
    bool create;          /* otherwise a missing store is -ENOENT */
    int64_t lock_wait_ms; /* after which a lock that someone else holds is -EBUSY */
};

MUST_CHECK int store_open(const char *state_dir, struct store_options options,
                          struct store **ret_store, struct error *err);

/* Finishes all jobs first. */
void store_close(struct store *store);

/* Runs in the store's thread, inside a transaction that a failure rolls back. It must touch
 * nothing but the database and its own context. */
typedef int store_work_fn(sqlite3 *db, void *context, struct error *err);

/* Runs in the caller's thread, from store_collect(), after the commit has reached the disk. */
typedef void store_done_fn(void *context, int result, const struct error *err);

/* Jobs run in order. `done` is always called, with -ENOBUFS if too many jobs are waiting. */
void store_submit(struct store *store, store_work_fn *work, store_done_fn *done, void *context);

/* For the `done` of every write. `trouble` holds why the last write of `what` failed, or "", and
 * each change between the two is logged. */
void store_note_write(struct error *trouble, const char *what, int result, const struct error *err);

/* Readable when store_collect() has something to do. */
int store_fd(const struct store *store);
void store_collect(struct store *store);

/* Wait for all jobs, and collect them. Not for the event loop. */
void store_drain(struct store *store);

/* Submit one job and drain: for loading, before the loop runs. */
MUST_CHECK int store_run(struct store *store, store_work_fn *work, void *context,
                         struct error *err);
