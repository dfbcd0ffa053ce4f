/* A recording: read, laid out as a host, and asked every question. */
#include "fuzz.h"

#include "base/memory.h"
#include "sim/nvml/declarations.h"
#include "sim/playback/player.h"
#include "sim/tool/tape.h"

#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

#define ROOM 3
#define TEXT_ROOM 96
#define LARGEST_RECORD 32

static char root[PATH_MAX];

static int check_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    AUTO_FREE char *real = realpath(path, NULL);

    assert(!real || text_after(real, root) || (text_equal(real, "/dev/null")));
    assert(!S_ISREG(status->st_mode) || !(status->st_mode & 0111));
    return 0;
}

/* Each buffer is no larger than a caller's need be, so the sanitizer sees any write beyond it. */
static void ask(struct player *player, enum function_id function, char *gpu, int64_t now_ms)
{
    const struct parameter *parameters = played_functions[function].parameters;
    union argument arguments[MAX_PARAMETERS] = {0};
    void *buffers[MAX_PARAMETERS] = {0};

    for (int i = 0; i < MAX_PARAMETERS; i++) {
        const size_t size = parameters[i].layout ? parameters[i].layout->size : 0;
        const size_t sizes[] = {
            [IS_ANY] = sizeof(struct event_set),
            [IS_OUT] = size,
            [IS_TEXT] = TEXT_ROOM,
            [IS_LENGTH] = sizeof(unsigned),
            [IS_LIST] = ROOM * MAX(size, LARGEST_RECORD),
            [IS_BATCH] = function == CALL_GpmMetricsGet ? sizeof(nvmlGpmMetricsGet_t) : size,
        };
        if (sizes[parameters[i].role])
            arguments[i].pointer = buffers[i] = xcalloc(1, sizes[parameters[i].role]);
        if (parameters[i].role == IS_GPU)
            arguments[i].pointer = gpu;
        if (parameters[i].role == IS_LENGTH)
            *(unsigned *)buffers[i] = ROOM;
        if (i > 0 && parameters[i - 1].role == IS_TEXT)
            arguments[i].word = TEXT_ROOM;
    }
    if (function == CALL_DeviceGetFieldValues)
        arguments[1].word = 1;
    if (function == CALL_GpmMetricsGet)
        *(nvmlGpmMetricsGet_t *)buffers[0] = (nvmlGpmMetricsGet_t){1, 1, NULL, (void *)gpu};
    if (function == CALL_EventSetWait_v2)
        TEXT_FORMAT(((struct event_set *)buffers[0])->gpus, "<%s>", gpu);
    if (function != CALL_GpmSampleAlloc && function != CALL_GpmSampleFree &&
        function != CALL_EventSetCreate && function != CALL_EventSetFree)
        (void)player_call(player, function, arguments, now_ms);
    FOR_EACH(buffer, buffers)
        free(*buffer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(tape_free) struct tape tape = {0};
    AUTO(player_free) struct player player;
    struct error err;

    player_init(&player);
    if (tape_read(fuzz_file(data, size), &tape, &err) < 0) {
        assert(!err.message[text_printable_prefix(err.message)]);
        return 0;
    }
    assert(realpath(fuzz_directory(), root));
    (void)!tape_write_host(&tape, root, &err);
    assert(nftw(root, check_entry, 16, FTW_PHYS) == 0);

    for (char *rest = tape.calls.data; rest && *rest;) {
        AUTO_JSON json_t *line = json_loads(strsep(&rest, "\n"), 0, NULL);
        assert(player_add(&player, line, &err) == 0);
    }
    for (int64_t now_ms = 0; now_ms <= 1000; now_ms += 1000) {
        for (enum function_id function = 0; function < CALL_COUNT; function++)
            ask(&player, function, (char[]){"0000:18:00.0"}, now_ms);
        json_put(player.refused, "0000:18:00.0", json_true());
    }
    return 0;
}
