#include "watch/watch.h"

#include "base/memory.h"
#include "judge/judge.h"

static bool names_a_code(const char *name)
{
    const char *code = text_after(name + (name[0] == 's'), "xid-");
    return code && *code && strspn(code, "0123456789") == strlen(code);
}

static int check_override(const struct override *override, struct error *err)
{
    if (judge_find_rule(override->name) || names_a_code(override->name))
        return 0;

    const char *close = judge_suggest_rule(override->name);
    return error_set(err, -EINVAL,
                     "%s: unknown rule \"%s\"%s Valid: xid-N, sxid-N, and the rules that `gpukeel "
                     "explain` lists",
                     override->origin, override->name,
                     close ? phrase_format("; did you mean %s?", close).text : ".");
}

int watch_load_config(const char *path, struct config *ret_config, struct error *err)
{
    struct config config;

    int r = config_load(path, &config, err);
    for (size_t i = 0; r == 0 && i < config.policy.override_count; i++)
        r = check_override(&config.policy.overrides[i], err);
    if (r == 0)
        *ret_config = config;
    return r;
}

struct watch *watch_new(const struct config *config, enum origin origin)
{
    struct watch *watch = NEW(struct watch);

    watch->config = *config;
    watch->node.origin = origin;
    watch->series = origin == ORIGIN_WATCHED;
    return watch;
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    holds_free(&watch->holds);
    assessment_free(&watch->assessment);
    node_free(&watch->node);
    free(watch);
}

void watch_cleanup(struct watch **watch)
{
    watch_free(*watch);
}

void watch_note_sample(struct watch *watch)
{
    node_note_sample(&watch->node);
}

void watch_judge(struct watch *watch)
{
    const struct node *node = &watch->node;

    assessment_free(&watch->assessment);
    judge_node(node, &watch->config.policy, &watch->assessment);
    if (watch->series)
        holds_apply(&watch->holds, &watch->assessment, node->now);
    assessment_sort(&watch->assessment);
}
