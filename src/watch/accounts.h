/* accounts.h - a watch's meter, kept in the store, and the bills that are drawn from it. */
#pragma once

#include "base/error.h"
#include "watch/meter.h"

struct request;
struct watch;

/* Zeroed, it is ready. */
struct accounts {
    struct meter meter;
    size_t rows_until_fold;
    struct error trouble; /* why the last deposit failed, or "" */
};

/* After each assessment. What was used goes to the store once a minute. */
void accounts_advance(struct watch *watch);

/* Hands the rest to the store, and waits for it. */
void accounts_close(struct watch *watch);

/* Whether this caller may see only their own jobs. Over TCP, nobody has any. */
bool accounts_are_private(const struct request *request);

/* GET /api/v1/jobs, with "by", "since" and "until". */
void accounts_answer(struct request *request);
