/* change.h - carry out one intent, without ever blocking:
 *
 *     wait for the driver, and choose the GPUs
 *     read them afresh, and plan; one refused step refuses a set or an unset whole
 *     store the values that would undo it, in case we die
 *     make each step and read it back; if one fails, undo the others, last first
 *     store the new targets, and only then reply */
#pragma once

#include "target/intent.h"
#include "watch/request.h"
#include "watch/settings/subject.h"
#include "wire/probe.h"

#define CHANGES_MAX 64

struct change {
    struct change *next;
    struct reconciler *reconciler;
    struct intent intent;
    struct request *request; /* NULL for the agent's own repairs */

    struct subject *subjects;
    size_t subject_count;
    struct plan plan;
    bool abandoned; /* an atomic change that was refused or has failed */

    /* Does what it can. Returns false to wait, and true to be, or have its successor, run again. */
    bool (*phase)(struct change *change);
    size_t cursor;
    int64_t deadline_ms;  /* for a probe to be there */
    bool asked, answered; /* the probe or the store */
    struct probe_answer answer;
};

/* Queue it. The request's "gpus" and "group" choose the GPUs, and it is ended in due course. */
void change_submit(struct reconciler *reconciler, const struct intent *intent,
                   struct request *request);

void changes_advance(struct reconciler *reconciler);
void changes_abandon(struct reconciler *reconciler);

/* Whether a change that is still under way is to take this lease. */
bool changes_take_lease(const struct reconciler *reconciler, int64_t lease);
