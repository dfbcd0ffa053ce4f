#include "model/policy.h"

const struct threshold_info thresholds[THRESHOLD_COUNT] = {
    {""},
#define NUMBER(id, key, preset, meaning, source) {key, false, preset, meaning, source},
#define DURATION(id, key, preset, meaning, source) {key, true, preset, meaning, source},
#include "model/thresholds.def"
};

void policy_init(struct policy *policy)
{
    *policy = (struct policy){0};
    for (int threshold = 0; threshold < THRESHOLD_COUNT; threshold++)
        policy->thresholds[threshold] = thresholds[threshold].preset;
}

const struct override *policy_override(const struct policy *policy, const char *name)
{
    for (size_t i = policy->override_count; i-- > 0;)
        if (text_equal(policy->overrides[i].name, name))
            return &policy->overrides[i];
    return NULL;
}

struct phrase policy_text(const struct policy *policy, enum threshold threshold)
{
    if (thresholds[threshold].duration)
        return duration_text(policy_ms(policy, threshold));
    return phrase_format("%g", policy->thresholds[threshold]);
}
