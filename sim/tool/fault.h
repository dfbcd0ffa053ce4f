/* fault.h - the table of faults, and what they share. */
#pragma once

#include "sim/tool/request.h"

/* Each also does what the ones before it do. */
enum cure {
    BY_RESET = 1,
    BY_RELOAD,
    BY_REBOOT,
    BY_CLEAR,
};

/* What a fault hits when there is no --gpu. */
enum reach {
    FIRST_GPU,
    EVERY_GPU,
    GPU_OR_DRIVER,
    WHOLE_NODE, /* takes no --gpu */
};

struct fault;

/* One fault on its way in or out. Clearing fills only the first three members. */
struct injection {
    const struct fault *fault;
    struct node *node;
    struct gpu *gpu; /* NULL for the driver or the node */
    const struct request *request;
    struct error *err;
    int64_t argument;               /* the number, or the position of the word */
    int64_t count, rate, link, pid; /* link is -1 if not given */
    char function[NAME_SIZE];
};

struct fault {
    const char *name;
    /* As shown in the help, and also what is checked: "CODE" is a number and "a|b" a choice of
     * words, either one optional in brackets; the flags that apply follow. */
    const char *synopsis;
    const char *help;
    enum reach reach;
    enum cure cure;
    /* NULL sets `first` to the argument. */
    int (*inject)(struct injection *injection);
    /* Clearing restores these, or stops their growth; then it calls `clear`, if there is one. */
    enum property first, last;
    void (*clear)(struct injection *injection);
    enum property needs;      /* a GPU without it cannot have this fault */
    int64_t low, high, usual; /* of a number; usual stands in for one that is left out */
    unsigned target; /* the trap_kind or condition, for functions that serve several rows */
};

extern const struct fault faults[];
extern const size_t fault_count;

/* Clears what this remedy ends: on one GPU, or for NULL on the driver and the node. */
void faults_cure(struct node *node, struct gpu *gpu, enum cure cure);

void faults_print_help(FILE *out);

/* These write what the driver and the kernel print, and apply the side effects. */
void xid_raise(const struct injection *injection, unsigned code);
void sxid_raise(const struct injection *injection, unsigned code, unsigned device);
void log_failed_probe(const struct node *node, const struct gpu *gpu);
void log_silent_loss(const struct node *node, const struct gpu *gpu);
void log_aer(const struct injection *injection, enum property counter);
