#include "store/store.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "store/database_file.h"
#include "store/sql.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/file.h>

#define JOBS_MAX 256
#define LOCK_POLL_MS 10

struct job {
    store_work_fn *work;
    store_done_fn *done;
    void *context;
    int result;
    struct error error;
    struct job *next;
};

/* One list holds all jobs, oldest first: those from `waiting` on have not finished. */
struct store {
    int lock_fd, finished_fd;
    struct file_rights rights;
    sqlite3 *db;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t submitted;
    struct job *oldest, *waiting, *newest;
    size_t job_count;
    bool closing;
};

static int transact(sqlite3 *db, struct job *job)
{
    int r;

    if ((r = sql_execute(db, "BEGIN", &job->error)) < 0)
        return r;
    if ((r = job->work(db, job->context, &job->error)) >= 0 &&
        (r = sql_execute(db, "COMMIT", &job->error)) == 0)
        return 0;
    (void)sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
    return r;
}

static void *work_through_jobs(void *context)
{
    struct store *store = context;

    (void)pthread_mutex_lock(&store->mutex);
    while (store->waiting || !store->closing) {
        struct job *job = store->waiting;
        if (!job) {
            (void)pthread_cond_wait(&store->submitted, &store->mutex);
            continue;
        }
        (void)pthread_mutex_unlock(&store->mutex);
        job->result = transact(store->db, job);
        (void)pthread_mutex_lock(&store->mutex);
        store->waiting = job->next;
        (void)eventfd_write(store->finished_fd, 1);
    }
    (void)pthread_mutex_unlock(&store->mutex);
    return NULL;
}

void store_submit(struct store *store, store_work_fn *work, store_done_fn *done, void *context)
{
    if (store->job_count == JOBS_MAX) {
        done(context, -ENOBUFS, &(struct error){"the disk does not keep up"});
        return;
    }
    struct job *job = NEW(struct job);
    *job = (struct job){work, done, context};
    store->job_count++;

    (void)pthread_mutex_lock(&store->mutex);
    *(store->oldest ? &store->newest->next : &store->oldest) = job;
    store->newest = job;
    store->waiting = store->waiting ?: job;
    (void)pthread_cond_signal(&store->submitted);
    (void)pthread_mutex_unlock(&store->mutex);
}

void store_note_write(struct error *trouble, const char *what, int result, const struct error *err)
{
    const bool was_failing = trouble->message[0];

    *trouble = (struct error){""};
    if (result < 0)
        error_format(trouble, result, "cannot store %s: %s", what, err->message);
    if (result < 0 && !was_failing)
        log_line("%s", trouble->message);
    if (result >= 0 && was_failing)
        log_line("%s can be stored again", what);
}

static struct job *take_finished(struct store *store)
{
    (void)pthread_mutex_lock(&store->mutex);
    struct job *job = store->oldest != store->waiting ? store->oldest : NULL;
    if (job)
        store->oldest = job->next;
    (void)pthread_mutex_unlock(&store->mutex);
    return job;
}

int store_fd(const struct store *store)
{
    return store->finished_fd;
}

void store_collect(struct store *store)
{
    eventfd_t count;

    (void)eventfd_read(store->finished_fd, &count);
    for (struct job *job; (job = take_finished(store));) {
        store->job_count--;
        job->done(job->context, job->result, &job->error);
        free(job);
    }
}

void store_drain(struct store *store)
{
    while (store->job_count > 0) {
        (void)poll(&(struct pollfd){store->finished_fd, POLLIN}, 1, -1);
        store_collect(store);
    }
}

static int run_inner(sqlite3 *db, void *context, struct error *err)
{
    const struct job *inner = context;
    return inner->work(db, inner->context, err);
}

static void keep_result(void *context, int result, const struct error *err)
{
    struct job *inner = context;

    inner->result = result;
    inner->error = *err;
}

int store_run(struct store *store, store_work_fn *work, void *context, struct error *err)
{
    struct job inner = {work, .context = context};

    store_submit(store, run_inner, keep_result, &inner);
    store_drain(store);
    if (inner.result < 0)
        *err = inner.error;
    return inner.result;
}

/* The lock is on a file that only the store's owner can open: anyone could lock the directory. */
static int take_lock(const char *directory, int64_t wait_ms, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/gpukeel.lock", directory);
    AUTO_FD int fd = open(path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set(err, -errno, "open %s: %m", path);

    for (int64_t deadline_ms = clock_steady_ms() + wait_ms; flock(fd, LOCK_EX | LOCK_NB) < 0;) {
        if (clock_steady_ms() >= deadline_ms)
            return error_set(err, -EBUSY, "another gpukeel is using %s", directory);
        (void)poll(NULL, 0, LOCK_POLL_MS);
    }
    return TAKE_FD(fd);
}

static int start_thread(struct store *store)
{
    sigset_t all, before;

    store->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (store->finished_fd < 0)
        return -errno;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    int r = -pthread_create(&store->thread, NULL, work_through_jobs, store);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return r;
}

static void release(struct store *store)
{
    USE_FILE_RIGHTS(store->rights);

    (void)sqlite3_close(store->db);
    cleanup_fd(&store->finished_fd);
    cleanup_fd(&store->lock_fd);
    free(store);
}

int store_open(const char *state_dir, struct store_options options, struct store **ret_store,
               struct error *err)
{
    AUTO_FREE char *directory = realpath(state_dir, NULL);
    if (!directory)
        return error_set(err, -errno, "%s: %m", state_dir);
    AUTO_FREE char *path = xasprintf("%s/" STORE_FILE, directory);
    if (!options.create && access(path, F_OK) < 0)
        return error_set(err, -errno, "%s: %m", path);

    const struct file_rights rights = file_rights_in(directory);
    USE_FILE_RIGHTS(rights);
    struct store *store = NEW(struct store);
    *store =
        (struct store){take_lock(directory, options.lock_wait_ms, err), -1, rights,
                       .mutex = PTHREAD_MUTEX_INITIALIZER, .submitted = PTHREAD_COND_INITIALIZER};
    int r = store->lock_fd < 0 ? store->lock_fd : database_file_open(path, &store->db, err);
    if (r == 0 && (r = start_thread(store)) < 0)
        error_format(err, r, "start the store's thread: %m");
    if (r < 0) {
        release(store);
        return r;
    }
    *ret_store = store;
    return 0;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    store_drain(store);
    (void)pthread_mutex_lock(&store->mutex);
    store->closing = true;
    (void)pthread_cond_signal(&store->submitted);
    (void)pthread_mutex_unlock(&store->mutex);
    (void)pthread_join(store->thread, NULL);
    release(store);
}
