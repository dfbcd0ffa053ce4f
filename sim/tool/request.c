#include "sim/tool/request.h"

#include <inttypes.h>

#include "base/memory.h"

int read_number(const char *text, const char *what, int64_t low, int64_t high, int64_t *value,
                struct error *err)
{
    int64_t number;
    if (!text)
        return 0;
    if (text_to_integer(text, 10, &number) < 0 || number < low || number > high)
        return error_set(err, USAGE_ERROR,
                         "%s must be a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"",
                         what, low, high, text);
    *value = number;
    return 0;
}

int read_driver(const char *text, unsigned *ret_number, struct error *err)
{
    char *end;
    unsigned long major = strtoul(text, &end, 10);
    unsigned long minor = *end == '.' && end[1] ? strtoul(end + 1, NULL, 10) : ULONG_MAX;
    if (text[strspn(text, "0123456789.")] || strlen(text) >= VERSION_SIZE || major < 100 ||
        major > 998 || minor > 999)
        return error_set(err, USAGE_ERROR, "\"%s\" is not a driver version such as 580.105.08",
                         text);
    *ret_number = DRIVER((unsigned)major, (unsigned)minor);
    return 0;
}

int select_gpus(struct state *state, const char *list, struct selection *ret_selection,
                struct error *err)
{
    int64_t highest = (int64_t)state->gpu_count - 1;
    AUTO_FREE char *copy =
        text_equal(list, "all") ? xasprintf("0-%" PRId64, highest) : xstrdup(list);
    bool chosen[MAX_GPUS] = {false};
    for (char *rest = copy, *range; (range = strsep(&rest, ","));) {
        const char *start = strsep(&range, "-");
        int64_t first = 0, last = 0;
        if (read_number(start, "a GPU in --gpu", 0, highest, &first, err) < 0 ||
            read_number(range ? range : start, "a GPU in --gpu", first, highest, &last, err) < 0)
            return USAGE_ERROR;
        while (first <= last)
            chosen[first++] = true;
    }
    ret_selection->count = 0;
    for (unsigned i = 0; i < state->gpu_count; i++)
        if (chosen[i])
            ret_selection->gpus[ret_selection->count++] = &state->gpus[i];
    return 0;
}

int open_node(const struct request *request, struct node *node, struct error *err)
{
    if (!request->node)
        return error_set(err, USAGE_ERROR, "no node: give --node DIR or set GPUKEEL_SIM_NODE");
    int r = node_open(node, request->node);
    if (r == -EPROTO)
        return error_set(err, r, "%s was made by another version of gpukeel-sim; create it again",
                         request->node);
    if (r < 0)
        return error_set(err, r, "%s is not a simulated node (%m); gpukeel-sim create makes one",
                         request->node);
    return 0;
}
