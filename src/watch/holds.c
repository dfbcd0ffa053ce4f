#include "watch/holds.h"

#include "base/memory.h"

struct hold {
    struct finding key; /* rule, code and GPUs only */
    struct instant since;
};

void holds_free(struct holds *holds)
{
    free(holds->items);
    *holds = (struct holds){0};
}

static struct instant began(const struct holds *holds, const struct finding *finding,
                            struct instant now)
{
    FOR_EACH_OF(hold, holds->items, holds->count)
        if (finding_same(&hold->key, finding))
            return hold->since;
    return now;
}

void holds_apply(struct holds *holds, struct assessment *assessment, struct instant now)
{
    struct holds current = {0};

    FOR_EACH_OF(finding, assessment->findings, assessment->finding_count) {
        struct hold *hold = APPEND(current.items, current.count);

        *hold = (struct hold){{.code = finding->code, .gpus = finding->gpus},
                              began(holds, finding, now)};
        TEXT_COPY(hold->key.rule, finding->rule);
        finding->dropped = now.steady_ms - hold->since.steady_ms < finding->hold_ms;
        assessment->failure_held_back |= finding->dropped && finding->severity == SEVERITY_FAIL;
        if (!finding->first_wall_ms && !finding->last_wall_ms)
            finding->first_wall_ms = hold->since.wall_ms;
    }
    assessment_sweep(assessment);
    holds_free(holds);
    *holds = current;
}
