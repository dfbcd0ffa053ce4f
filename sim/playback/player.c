#include "sim/playback/player.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "base/text.h"
#include "sim/nvml/declarations.h"

#include <signal.h>

#define MAX_INDEX 256
#define MAX_TOOK_US INT64_C(3600000000)
#define GROWN_PROCESS_SIZE 32

struct call {
    struct player *player;
    enum function_id id;
    const struct parameter *parameters;
    const union argument *arguments;
    int64_t now_ms;
};

void player_init(struct player *player)
{
    *player = (struct player){json_object(), json_array(), json_object(), json_object(),
                              json_object(), json_array(), json_object()};
}

void player_free(struct player *player)
{
    json_t *const parts[] = {player->answers,    player->events, player->handles, player->skips,
                             player->unrecorded, player->gpus,   player->refused};

    FOR_EACH(part, parts)
        json_decref(*part);
}

static bool is_named(enum function_id id, const char *start)
{
    return text_after(played_functions[id].name, start);
}

/* What these answer depends on which device files the caller could open. */
static bool concerns_all_gpus(enum function_id id)
{
    return is_named(id, "nvmlInit") || is_named(id, "nvmlDeviceGetCount") ||
           is_named(id, "nvmlDeviceGetHandleByIndex");
}

/* Takes over `arguments`. */
static char *question_of(enum function_id id, json_t *arguments, const json_t *skips)
{
    AUTO_JSON json_t *owned = arguments;
    AUTO_FREE char *asked = json_dumps(owned, JSON_COMPACT | JSON_SORT_KEYS);
    AUTO_FREE char *skipped =
        json_object_size(skips) && concerns_all_gpus(id) ? json_dumps(skips, JSON_SORT_KEYS) : NULL;

    return xasprintf("%s %s%s%s", played_functions[id].name, asked ?: "",
                     skipped ? " without " : "", skipped ?: "");
}

static void file_answer(struct player *player, enum function_id id, json_t *arguments, json_t *call,
                        size_t position)
{
    AUTO_FREE char *question = question_of(id, arguments, player->skips);

    if (!json_object_get(player->answers, question))
        json_put(player->answers, question, json_array());

    /* A call that found too little room was made again at once. */
    json_t *answers = json_object_get(player->answers, question);
    const size_t last = json_array_size(answers) - 1;
    if (json_object_get(json_array_get(json_array_get(answers, last), 0), "needs"))
        (void)json_array_remove(answers, last);
    json_push(answers, json_pack("[Oi]", call, (int)position));
}

static void file_batch(struct player *player, enum function_id id, json_t *call)
{
    const json_t *arguments = json_object_get(call, "arguments");
    json_t *first = json_array_get(arguments, 0), *item;
    const bool of_metrics = id == CALL_GpmMetricsGet;
    size_t i;

    json_array_foreach(
        of_metrics ? json_object_get(first, "metrics") : json_array_get(arguments, 1), i, item)
        file_answer(player, id,
                    json_pack("[O?O]", of_metrics ? json_object_get(first, "newer") : first, item),
                    call, i);
}

static int find_function(const char *name)
{
    for (int id = 0; id < CALL_COUNT; id++)
        if (text_equal(played_functions[id].name, name))
            return id;
    return -ENOENT;
}

static bool is_fatal_signal(int64_t number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGABRT || number == SIGFPE ||
           number == SIGILL;
}

static int add_call(struct player *player, json_t *call, struct error *err)
{
    const int found = find_function(json_get_text(call, "call"));
    if (found < 0)
        return error_set(
            err, -EBADMSG,
            "its function is unknown here; use the gpukeel-sim of the version that recorded it");
    if (!json_is_array(json_object_get(call, "arguments")) ||
        !(json_is_integer(json_object_get(call, "result")) || json_object_get(call, "hung_ms") ||
          is_fatal_signal(json_get_integer(call, "signal"))))
        return error_set(err, -EBADMSG,
                         "a call needs \"arguments\", and a \"result\", \"hung_ms\" or the "
                         "\"signal\" of a crash");

    const enum function_id id = (enum function_id)found;
    json_t *arguments = json_copy(json_object_get(call, "arguments"));
    if (id == CALL_DeviceGetProcessUtilization || id == CALL_DeviceRegisterEvents)
        (void)json_array_remove(arguments, 1);
    if (is_named(id, "nvmlEventSetWait"))
        (void)json_array_clear(arguments);
    if (is_named(id, "nvmlEventSetWait") && json_object_get(call, "gpu"))
        json_push(arguments, json_text(phrase_format("<%s>", json_get_text(call, "gpu")).text));

    if (id == CALL_DeviceGetFieldValues || id == CALL_GpmMetricsGet)
        file_batch(player, id, call);
    else if (is_named(id, "nvmlEventSetWait") && json_object_get(call, "answer"))
        json_push(player->events, json_incref(call));
    else
        file_answer(player, id, json_incref(arguments), call, 0);
    json_decref(arguments);
    return 0;
}

int player_add(struct player *player, json_t *line, struct error *err)
{
    const json_t *name;
    size_t i;

    if (json_object_get(line, "call"))
        return add_call(player, line, err);

    (void)json_object_clear(player->skips);
    json_array_foreach(json_object_get(line, "skips"), i, name)
        json_put(player->skips, json_string_value(name) ?: "", json_true());
    json_array_foreach(json_object_get(line, "lacks"), i, name) {
        const int id = find_function(json_string_value(name) ?: "");
        if (id >= 0)
            player->lacks[id] = true;
    }
    return 0;
}

static int64_t time_of(const json_t *answer)
{
    return json_get_integer(json_array_get(answer, 0), "at_ms");
}

/* [call, position], or NULL. */
static const json_t *find_answer(const struct call *call, const char *question)
{
    const json_t *answer, *best = NULL;
    size_t i;

    json_array_foreach(json_object_get(call->player->answers, question), i, answer)
        if (!best || (time_of(answer) <= call->now_ms &&
                      (time_of(answer) >= time_of(best) || time_of(best) > call->now_ms)))
            best = answer;
    return best;
}

/* The recorded call, or NULL. Takes over `arguments`. */
static const json_t *find_call(const struct call *call, enum function_id id, json_t *arguments,
                               const json_t *skips)
{
    AUTO_FREE char *question = question_of(id, arguments, skips);

    return json_array_get(find_answer(call, question), 0);
}

static const json_t *first_answer(const json_t *recorded)
{
    return json_array_get(json_object_get(recorded, "answer"), 0);
}

static struct outcome outcome_of(const json_t *recorded)
{
    const int64_t signal = json_get_integer(recorded, "signal");

    if (!recorded)
        return (struct outcome){NVML_ERROR_NOT_SUPPORTED};
    return (struct outcome){(unsigned)json_get_integer(recorded, "result"),
                            MIN(json_get_integer(recorded, "took_us"), MAX_TOOK_US),
                            json_object_get(recorded, "hung_ms") != NULL,
                            json_get_text(recorded, "gpu"),
                            is_fatal_signal(signal) ? (int)signal : 0};
}

static bool went_well(struct outcome outcome)
{
    return outcome.result == NVML_SUCCESS && !outcome.hangs && !outcome.signal;
}

static json_t *live_arguments(const struct call *call)
{
    json_t *arguments = json_array();

    for (int i = 0; i < MAX_PARAMETERS; i++) {
        const struct parameter *parameter = &call->parameters[i];
        const union argument argument = call->arguments[i];
        json_t *value = NULL;

        if (parameter->role == IS_GPU)
            value = json_string(argument.pointer ?: "");
        else if (parameter->role == IS_NUMBER)
            value = json_integer((unsigned)argument.word);
        else if (parameter->role == IS_OUT)
            value = layout_question(parameter->layout, argument.pointer);
        if (value)
            json_push(arguments, value);
    }
    return arguments;
}

/* The early 535 drivers made the records of these lists larger, and kept the symbols. */
static size_t stride_of(const struct call *call, const struct layout *layout)
{
    const json_t *version =
        first_answer(find_call(call, CALL_SystemGetDriverVersion, json_array(), NULL));
    const char *minor = text_after(json_string_value(version) ?: "", "535.");

    return text_ends_with(played_functions[call->id].name, "Processes_v3") && minor &&
                   strtol(minor, NULL, 10) < 98
               ? GROWN_PROCESS_SIZE
               : layout->size;
}

static unsigned *length_of(const struct call *call)
{
    for (int i = 0; i < MAX_PARAMETERS; i++)
        if (call->parameters[i].role == IS_LENGTH)
            return call->arguments[i].pointer;
    return NULL;
}

static unsigned fill_list(const struct call *call, int position, const json_t *list)
{
    const struct layout *layout = call->parameters[position].layout;
    const size_t stride = stride_of(call, layout);
    unsigned *length = length_of(call);
    char *records = call->arguments[position].pointer;

    if (TAKE_AS(*length, (unsigned)json_array_size(list)) < json_array_size(list) ||
        (*length && !records))
        return NVML_ERROR_INSUFFICIENT_SIZE;
    for (size_t i = 0; i < *length; i++)
        layout_fill(layout, records + i * stride, json_array_get(list, i), call->player->handles);
    return NVML_SUCCESS;
}

static struct outcome play(const struct call *call, const json_t *recorded)
{
    struct outcome outcome = outcome_of(recorded);
    size_t used = 0;

    if (json_object_get(recorded, "needs") && length_of(call))
        *length_of(call) = (unsigned)json_get_integer(recorded, "needs");
    for (int i = 0; i < MAX_PARAMETERS && went_well(outcome); i++) {
        const json_t *value = json_array_get(json_object_get(recorded, "answer"), used);
        const struct parameter *parameter = &call->parameters[i];
        void *at = call->arguments[i].pointer;

        if (parameter->role == IS_OUT)
            layout_fill(parameter->layout, at, value, call->player->handles);
        else if (parameter->role == IS_LIST)
            outcome.result = fill_list(call, i, value);
        else if (parameter->role != IS_TEXT)
            continue;
        else if (json_string_length(value) >= (unsigned)call->arguments[i + 1].word)
            outcome.result = NVML_ERROR_INSUFFICIENT_SIZE;
        else
            text_copy(at, json_string_length(value) + 1, json_string_value(value) ?: "");
        used++;
    }
    return outcome;
}

static const json_t *find_or_note(const struct call *call, json_t *arguments)
{
    AUTO_FREE char *question = question_of(call->id, arguments, NULL);
    const json_t *answer = find_answer(call, question);

    if (!answer)
        json_put(call->player->unrecorded, question, json_true());
    return answer;
}

/* A caller need not ask for the same things together as the one that was recorded. */
static struct outcome play_batch(const struct call *call, const char *gpu,
                                 const struct layout *layout, char *items, unsigned count)
{
    AUTO_JSON json_t *unknown = json_pack("{si}", "result", NVML_ERROR_NOT_SUPPORTED);
    struct outcome worst = {NVML_SUCCESS};

    for (char *item = items; item != items + count * layout->size; item += layout->size) {
        const json_t *answer =
            find_or_note(call, json_pack("[so]", gpu ?: "", layout_question(layout, item)));
        const json_t *recorded = json_array_get(answer, 0), *values = first_answer(recorded);

        if (recorded && went_well(worst))
            worst = outcome_of(recorded);
        values = json_object_get(values, "metrics") ?: values;
        layout_fill(layout, item,
                    json_array_get(values, (size_t)json_integer_value(json_array_get(answer, 1)))
                        ?: unknown,
                    call->player->handles);
    }
    return worst;
}

/* A set is told each event of its GPUs once. Of other waits, only one that never returned was
 * recorded with its GPU. */
static struct outcome play_event(const struct call *call)
{
    struct event_set *set = call->arguments[0].pointer;
    const json_t *event;

    while ((event = json_array_get(call->player->events, set->next_event)) &&
           json_get_integer(event, "at_ms") <= call->now_ms) {
        set->next_event++;
        if (strstr(set->gpus,
                   phrase_format("<%s>", json_get_text(first_answer(event), "handle")).text))
            return play(call, event);
    }
    const json_t *last = find_call(call, call->id, json_pack("[s]", set->gpus), NULL);
    if (!last || json_get_integer(last, "at_ms") > call->now_ms)
        last = find_call(call, call->id, json_array(), NULL);
    return last ? outcome_of(last) : (struct outcome){NVML_ERROR_TIMEOUT};
}

static bool is_refused(const struct call *call, int index)
{
    const enum function_id by_index = call->player->lacks[CALL_DeviceGetHandleByIndex_v2]
                                          ? CALL_DeviceGetHandleByIndex
                                          : CALL_DeviceGetHandleByIndex_v2;
    const json_t *handle = first_answer(find_call(call, by_index, json_pack("[i]", index), NULL));
    const char *address =
        json_string_value(handle ?: json_array_get(call->player->gpus, (size_t)index));

    return address && json_object_get(call->player->refused, address);
}

/* If nobody was recorded without these very GPUs, do as NVIDIA's library does: leave them out, and
 * number the others anew. */
static struct outcome play_without_refused(const struct call *call)
{
    const json_t *recorded = find_call(call, call->id, live_arguments(call), call->player->refused);
    if (recorded)
        return play(call, recorded);

    if (is_named(call->id, "nvmlDeviceGetHandleByIndex")) {
        int index = -1;
        for (int64_t left = (unsigned)call->arguments[0].word; left >= 0 && index < MAX_INDEX;)
            left -= !is_refused(call, ++index);
        recorded = find_call(call, call->id, json_pack("[i]", index), NULL);
        return recorded ? play(call, recorded) : (struct outcome){NVML_ERROR_INVALID_ARGUMENT};
    }

    const struct outcome outcome =
        play(call, json_array_get(find_or_note(call, live_arguments(call)), 0));
    unsigned *count = call->arguments[0].pointer;
    if (is_named(call->id, "nvmlDeviceGetCount") && went_well(outcome))
        for (int index = (int)MIN(*count, MAX_INDEX) - 1; index >= 0; index--)
            *count -= is_refused(call, index);
    return outcome;
}

static void register_gpu(struct event_set *set, const char *gpu)
{
    const size_t used = strlen(set->gpus);

    text_format(set->gpus + used, sizeof(set->gpus) - used, "<%s>", gpu);
}

/* Event sets, and samples, each of which is the name of what it was taken from. */
static void tend_objects(const struct call *call, struct outcome outcome)
{
    const union argument *arguments = call->arguments;

    if (call->id == CALL_GpmSampleFree || call->id == CALL_EventSetFree)
        free(arguments[0].pointer);
    else if (call->id == CALL_EventSetCreate && went_well(outcome))
        *(struct event_set **)arguments[0].pointer = NEW(struct event_set);
    else if (call->id == CALL_DeviceRegisterEvents && went_well(outcome))
        register_gpu(arguments[2].pointer, arguments[0].pointer);
    else if (call->id == CALL_GpmSampleAlloc && went_well(outcome))
        *(struct phrase **)arguments[0].pointer = NEW(struct phrase);
    else if (call->id == CALL_GpmSampleGet)
        *(struct phrase *)arguments[1].pointer = phrase_format("%s", (char *)arguments[0].pointer);
    else if (call->id == CALL_GpmMigSampleGet)
        *(struct phrase *)arguments[2].pointer =
            phrase_format("%s/%u", (char *)arguments[0].pointer, (unsigned)arguments[1].word);
}

struct outcome player_call(struct player *player, enum function_id function,
                           const union argument arguments[MAX_PARAMETERS], int64_t now_ms)
{
    const struct call call = {player, function, played_functions[function].parameters, arguments,
                              now_ms};

    if (function == CALL_DeviceGetFieldValues)
        return play_batch(&call, arguments[0].pointer, call.parameters[2].layout,
                          arguments[2].pointer, (unsigned)arguments[1].word);
    if (function == CALL_GpmMetricsGet) {
        nvmlGpmMetricsGet_t *request = arguments[0].pointer;
        return play_batch(&call, (const char *)request->sample2, call.parameters[0].layout,
                          (char *)request->metrics, request->numMetrics);
    }
    if (is_named(function, "nvmlEventSetWait"))
        return play_event(&call);
    if (concerns_all_gpus(function))
        return play_without_refused(&call);

    /* A recording may end before its probes have given anything back. */
    const bool gives_back = function == CALL_Shutdown || function == CALL_EventSetFree ||
                            function == CALL_GpmSampleFree;
    const json_t *recorded = gives_back
                                 ? find_call(&call, function, json_array(), NULL)
                                 : json_array_get(find_or_note(&call, live_arguments(&call)), 0);
    const struct outcome outcome =
        recorded || !gives_back ? play(&call, recorded) : (struct outcome){NVML_SUCCESS};
    tend_objects(&call, outcome);
    return outcome;
}
