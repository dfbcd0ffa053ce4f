/* policy.h - what a site may change about the rules. */
#pragma once

#include "model/finding.h"

enum threshold {
    THRESHOLD_NONE,
#define NUMBER(id, ...) THRESHOLD_##id,
#define DURATION(id, ...) THRESHOLD_##id,
#include "model/thresholds.def"
#undef NUMBER
#undef DURATION
    THRESHOLD_COUNT,
};

struct threshold_info {
    const char *key;
    bool duration;
    double preset;
    const char *meaning;
    const char *source;
};

extern const struct threshold_info thresholds[THRESHOLD_COUNT];

#define OVERRIDES_MAX 64

/* Another severity, or none at all, for a rule or for one code such as "xid-94". */
struct override {
    char name[32];
    bool off;
    enum severity severity;
    char origin[128]; /* "FILE:LINE" */
};

struct policy {
    double thresholds[THRESHOLD_COUNT];
    struct override overrides[OVERRIDES_MAX];
    size_t override_count;
};

void policy_init(struct policy *policy);

/* The last override of this name, or NULL. */
const struct override *policy_override(const struct policy *policy, const char *name);

/* A threshold's value as the config file would have it. */
struct phrase policy_text(const struct policy *policy, enum threshold threshold);

static inline int64_t policy_ms(const struct policy *policy, enum threshold duration)
{
    return (int64_t)policy->thresholds[duration];
}
