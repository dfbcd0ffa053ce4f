#include "source/saved/report_numbers.h"

/* NOLINTNEXTLINE(misc-no-recursion): jansson limits the depth of what it parses */
static void make_whole(json_t *container)
{
    const char *key;
    json_t *value;
    size_t i;

    json_array_foreach(container, i, value)
        if (json_is_real(value))
            (void)json_array_set_new(container, i, json_figure(json_real_value(value)));
        else
            make_whole(value);
    json_object_foreach(container, key, value)
        if (json_is_real(value))
            json_put(container, key, json_figure(json_real_value(value)));
        else
            make_whole(value);
}

static bool holds_only_integers(const json_t *value)
{
    const json_t *element;
    size_t i;

    json_array_foreach(value, i, element)
        if (!json_is_integer(element))
            return false;
    return !value || json_is_null(value) || json_is_integer(value) || json_is_array(value);
}

int report_numbers_restore(json_t *report, struct error *err)
{
    static const struct {
        const char *list, *key;
    } members[] = {
        {"gpus", "index"},  {"findings", "gpus"}, {"findings", "code"},
        {"events", "code"}, {"events", "count"},
    };
    const json_t *entry;
    size_t i;

    make_whole(report);
    FOR_EACH(member, members)
        json_array_foreach(json_object_get(report, member->list), i, entry)
            if (!holds_only_integers(json_object_get(entry, member->key)))
                return error_set(
                    err, -EBADMSG,
                    "a report that lacks a whole number as \"%s\" in %s[%zu]; save it again",
                    member->key, member->list, i);
    return 0;
}
