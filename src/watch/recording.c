#include "watch/recording.h"

#include "base/log.h"
#include "base/memory.h"

struct delivery {
    struct recording *recording;
    struct recorded_minutes minutes;
    int64_t size_max_bytes;
};

static int write_minutes(sqlite3 *db, void *context, struct error *err)
{
    const struct delivery *delivery = context;
    return history_write(db, &delivery->minutes, delivery->size_max_bytes, err);
}

static void on_written(void *context, int result, const struct error *err)
{
    AUTO_FREE struct delivery *delivery = context;
    bool was_failing = TAKE_AS(delivery->recording->failing, result < 0);

    if (result < 0 && !was_failing)
        log_line("history will have a gap until it can be written again: %s", err->message);
    if (result == 0 && was_failing)
        log_line("history is being written again");
    recorded_minutes_free(&delivery->minutes);
}

static void deliver(struct recording *recording)
{
    struct delivery *delivery = NEW(struct delivery);

    *delivery =
        (struct delivery){recording, recording->recorder.finished, recording->size_max_bytes};
    recording->recorder.finished = (struct recorded_minutes){0};
    store_submit(recording->store, write_minutes, on_written, delivery);
}

void recording_note(struct recording *recording, const struct node *node)
{
    if (!recording->store || recording->size_max_bytes == 0)
        return;
    recorder_note(&recording->recorder, node);
    if (recording->recorder.finished.count > recording->batch)
        deliver(recording);
}

void recording_end(struct recording *recording)
{
    recorder_finish(&recording->recorder);
    if (recording->recorder.finished.count > 0)
        deliver(recording);
    recorder_free(&recording->recorder);
}
