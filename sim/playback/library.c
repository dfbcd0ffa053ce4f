/* The libnvidia-ml.so.1 of a node that plays a recording. It lies in NODE/lib. Not for threads. */
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "sim/nvml/declarations.h"
#include "sim/playback/player.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>

/* No sleep is more precise. */
#define SHORTEST_SLEEP_US 200
#define MAX_GPUS 128
#define GPU_FOLDERS "proc/driver/nvidia/gpus"

static struct player player;
static char node_directory[PATH_MAX];
static int64_t started_ms;
static int device_fds[MAX_GPUS];

static char *node_file(const char *name)
{
    return xasprintf("%s/%s", node_directory, name);
}

/* The node lives through the recording once, from when its library is first loaded. */
static void start_clock(void)
{
    AUTO_FREE char *mark = node_file(STARTED_FILE);
    struct phrase time = phrase_format("%" PRId64, clock_now().wall_ms), earlier = {""};

    if (symlink(time.text, mark) < 0 && readlink(mark, earlier.text, sizeof(earlier.text) - 1) > 0)
        time = earlier;
    started_ms = strtoll(time.text, NULL, 10);
}

__attribute__((constructor)) static void load_recording(void)
{
    Dl_info library;
    struct error ignored; /* gpukeel-sim has checked each line */

    player_init(&player);
    if (!dladdr(&player, &library) || !realpath(library.dli_fname, node_directory))
        return;
    (void)dirname(dirname(node_directory));

    AUTO_FREE char *path = node_file(CALLS_FILE), *text = NULL;
    AUTO_FILE FILE *calls = fopen(path, "re");
    for (size_t capacity = 0; calls && getline(&text, &capacity, calls) > 0;) {
        AUTO_JSON json_t *line = json_loads(text, 0, NULL);
        (void)!player_add(&player, line, &ignored);
    }
    start_clock();
}

static void close_devices(void)
{
    FOR_EACH_OF(fd, device_fds, json_array_size(player.gpus))
        cleanup_fd(fd);
    (void)json_array_clear(player.gpus);
    (void)json_object_clear(player.refused);
}

static char *device_file(const char *root, const char *address)
{
    AUTO_FREE char *path =
        xasprintf("%s/root/" GPU_FOLDERS "/%s/information", node_directory, address);
    char text[256] = "";

    (void)!file_read_at(AT_FDCWD, path, text, sizeof(text));
    return xasprintf("%s/%s/dev/nvidia%ld", node_directory, root,
                     strtol(text + strcspn(text, "0123456789"), NULL, 10));
}

/* As NVIDIA's library does. What the recorded machine denied is in the answers already. */
static void open_devices(void)
{
    AUTO_FREE char *folders = node_file("root/" GPU_FOLDERS);
    AUTO_FREE struct dirent **entries = NULL;
    const int count = scandir(folders, &entries, NULL, alphasort);

    close_devices();
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        AUTO_FREE char *path = device_file("root", entry->d_name);
        const size_t position = json_array_size(player.gpus);

        if (entry->d_name[0] == '.' || position == MAX_GPUS || access(path, R_OK) < 0)
            continue;
        json_push(player.gpus, json_text(entry->d_name));
        if ((device_fds[position] = open(path, O_RDWR | O_CLOEXEC)) < 0)
            json_put(player.refused, entry->d_name, json_true());
    }
}

/* A caller that watches open() can tell on which GPU initialising hangs. Opening a pipe that nobody
 * writes to hangs likewise. */
static void hang(const char *address)
{
    AUTO_FREE char *path = device_file(HUNG_ROOT, address);

    if (*address && (mkfifo(path, 0444) == 0 || errno == EEXIST))
        (void)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC));
    for (;;)
        (void)pause();
}

static void note_unrecorded(size_t known)
{
    AUTO_FREE char *path = node_file(UNRECORDED_FILE);
    AUTO_FD int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    const char *question;
    const json_t *unused;
    size_t position = 0;

    json_object_foreach(player.unrecorded, question, unused)
        if (position++ >= known)
            (void)dprintf(fd, "%s\n", question);
}

static nvmlReturn_t play(enum function_id function, const union argument arguments[MAX_PARAMETERS])
{
    const size_t unrecorded = json_object_size(player.unrecorded);
    const bool initialises = text_after(played_functions[function].name, "nvmlInit");

    if (initialises)
        open_devices();

    const struct outcome outcome =
        player_call(&player, function, arguments, clock_now().wall_ms - started_ms);
    if (json_object_size(player.unrecorded) > unrecorded)
        note_unrecorded(unrecorded);
    if (outcome.signal)
        (void)raise(outcome.signal);
    if (outcome.hangs)
        hang(initialises ? outcome.opening : "");

    struct timespec left = {outcome.took_us / 1000000, outcome.took_us % 1000000 * 1000};
    while (outcome.took_us >= SHORTEST_SLEEP_US && nanosleep(&left, &left) < 0)
        continue;
    if (function == CALL_Shutdown || (initialises && outcome.result != NVML_SUCCESS))
        close_devices();
    return outcome.result;
}

/* Each of NVML's parameters is an integer or a pointer in a register, so one type serves for all.
 */
#define PLAYS(name, ...)                                                                     \
    nvmlReturn_t nvml##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) \
    {                                                                                        \
        return play(CALL_##name, (union argument[]){{a}, {b}, {c}, {d}, {e}});               \
    }
#include "sim/playback/functions.def"
