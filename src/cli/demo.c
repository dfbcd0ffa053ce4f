/* demo.c - the real agent on a simulated node, to which things then happen. */
#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "cli/command.h"
#include "config/value.h"
#include "report/text.h"
#include "wire/control.h"

#include <signal.h>
#include <sys/wait.h>

#define POLL_MS 50
#define START_TIMEOUT_MS (20 * SECOND_MS)
#define ARGUMENTS_MAX 8

/* Each scene is one command of the simulator. */
static const struct scene {
    const char *story;
    const char *arguments[ARGUMENTS_MAX];
} scenes[] = {
    {"A user's job on GPU 1 touches memory that is not its own.",
     {"fault", "xid", "31", "--gpu", "1", "--name", "train.py"}},
    {"The chassis asserts the power brake on GPU 5.",
     {"fault", "throttle", "power-brake", "--gpu", "5"}},
    {"The power supply is mended.", {"clear", "throttle"}},
    {"GPU 2 has an uncorrectable memory error.", {"fault", "ecc-uncorrected", "--gpu", "2"}},
    {"GPU 2 is reset.", {"reset", "--gpu", "2"}},
    {"GPU 3 falls off the bus.", {"fault", "lost", "--gpu", "3"}},
    {"The driver is reloaded, which does not bring GPU 3 back.", {"reload"}},
};

struct demo {
    char *directory;
    char *simulator;
    char *socket;
    pid_t agent;
    bool json;
};

static sigset_t stop_signals(void)
{
    sigset_t set;

    (void)sigemptyset(&set);
    (void)sigaddset(&set, SIGINT);
    (void)sigaddset(&set, SIGTERM);
    (void)sigaddset(&set, SIGHUP);
    return set;
}

/* Fails with -EINTR if the user asks to stop meanwhile. */
static int pause_for(int64_t ms)
{
    const sigset_t stops = stop_signals();

    return sigtimedwait(&stops, NULL, &(struct timespec){ms / 1000, ms % 1000 * 1000000}) > 0
               ? -EINTR
               : 0;
}

static int run_to_end(const char *const argv[], struct error *err)
{
    const int fds[] = {-1, -1, STDERR_FILENO};
    int status = 0;
    pid_t pid;

    int r = child_start(argv, fds, ARRAY_LEN(fds), &pid, err);
    if (r == 0 && (waitpid(pid, &status, 0) < 0 || status != 0))
        return error_set(err, -EIO, "gpukeel-sim %s failed", argv[1]);
    return r;
}

static int simulate(const struct demo *demo, const char *const arguments[], struct error *err)
{
    const char *argv[ARGUMENTS_MAX + 4] = {demo->simulator, arguments[0], "--node",
                                           demo->directory};

    for (size_t i = 1; arguments[i]; i++)
        argv[i + 3] = arguments[i];
    return run_to_end(argv, err);
}

static int start_agent(struct demo *demo, const char *listen, struct error *err)
{
    AUTO_FREE char *agent = path_beside_program("gpukeeld");
    const char *argv[] = {demo->simulator, "run",  "--node", demo->directory, "--", agent,
                          "--listen",      listen, NULL};
    const int fds[] = {-1, -1, STDERR_FILENO};

    return child_start(argv, fds, ARRAY_LEN(fds), &demo->agent, err);
}

static int fetch_report(struct demo *demo, json_t **ret_report, struct error *err)
{
    for (int64_t deadline_ms = clock_steady_ms() + START_TIMEOUT_MS;
         clock_steady_ms() < deadline_ms;) {
        AUTO_JSON json_t *report = NULL;

        if (waitpid(demo->agent, NULL, WNOHANG) != 0) {
            demo->agent = 0;
            return error_set(err, -ECHILD, "the agent has stopped");
        }
        if (control_request(demo->socket, "/api/v1/report", NULL, (int)START_TIMEOUT_MS, &report,
                            err) == 0 &&
            !text_equal(json_get_text(json_object_get(report, "driver"), "state"), "starting")) {
            *ret_report = TAKE(report);
            return 0;
        }
        if (pause_for(POLL_MS) < 0)
            return -EINTR;
    }
    return error_set(err, -ETIMEDOUT, "the agent gave no report");
}

static void add_addresses(struct page *page, const struct demo *demo, const json_t *report)
{
    const char *listen = json_get_text(json_object_get(report, "agent"), "listen");
    AUTO_FREE char *cli = path_beside_program("gpukeel");
    AUTO_FREE char *status = xasprintf("%s --socket %s", cli, demo->socket);
    AUTO_FREE char *faults =
        xasprintf("%s fault hang --gpu 4 --node %s", demo->simulator, demo->directory);

    page_end_line(page);
    page_raw_field(page, "Metrics", phrase_format("http://%s/metrics", listen).text);
    page_raw_field(page, "Report", phrase_format("http://%s/api/v1/report", listen).text);
    page_raw_field(page, "Status", status);
    page_raw_field(page, "Faults", faults);
    page_end_line(page);
    page_wrap(page, TONE_STRONG, 0,
              "This node is simulated. Faults will now happen to it; Ctrl-C stops.");
}

static int show_status(struct demo *demo, bool with_addresses, struct error *err)
{
    AUTO_JSON json_t *report = NULL;
    struct page page = page_for(stdout);

    int r = fetch_report(demo, &report, err);
    if (r < 0)
        return r;
    if (demo->json) {
        command_print_json(report);
    } else {
        page_end_line(&page);
        report_text(&page, report);
        if (with_addresses)
            add_addresses(&page, demo, report);
    }
    page_print(&page, stdout);
    return 0;
}

static int play(struct demo *demo, const struct scene *scene, int64_t pace_ms, struct error *err)
{
    int r = pause_for(pace_ms / 2);
    if (r < 0)
        return r;
    (void)fprintf(demo->json ? stderr : stdout, "\n--- Simulated: %s\n", scene->story);
    (void)fflush(stdout);
    if ((r = simulate(demo, scene->arguments, err)) < 0 || (r = pause_for(pace_ms / 2)) < 0)
        return r;
    return show_status(demo, false, err);
}

static int run_demo(struct demo *demo, const char *listen, int64_t pace_ms, struct error *err)
{
    const char *create[] = {demo->simulator, "create",   demo->directory,
                            "--profile",     "hgx-h100", NULL};
    const char *load[] = {"load", "95", "--name", "train.py", NULL};
    int r;

    if ((r = run_to_end(create, err)) < 0 || (r = simulate(demo, load, err)) < 0 ||
        (r = start_agent(demo, listen, err)) < 0 || (r = show_status(demo, true, err)) < 0)
        return r;
    FOR_EACH(scene, scenes)
        if ((r = play(demo, scene, pace_ms, err)) < 0)
            return r;

    (void)fputs("\n--- The tour is over. The simulated node stays up until Ctrl-C.\n", stderr);
    while (pause_for(HOUR_MS) == 0)
        continue;
    return -EINTR;
}

static int run(const struct command *command, char **argv)
{
    const char *pace = "12s", *scratch = getenv("TMPDIR");
    const struct flag flags[] = {{"pace", "DURATION", "the time between faults (12s)", &pace}, {0}};
    const sigset_t stops = stop_signals();
    struct invocation invocation;
    struct error err, cleanup_error;
    int64_t pace_ms;

    command_parse(command, argv, flags, &invocation);
    if (value_duration(pace, 100, DAY_MS, &pace_ms, &err) < 0)
        command_misused(command, "--pace: %s", err.message);
    (void)sigprocmask(SIG_BLOCK, &stops, NULL);

    AUTO_FREE char *directory =
        xasprintf("%s/gpukeel-demo-XXXXXX", scratch && *scratch ? scratch : "/tmp");
    if (!mkdtemp(directory)) {
        log_line("create %s: %m", directory);
        return OUTCOME_NOT_DONE;
    }
    AUTO_FREE char *simulator = path_beside_program("gpukeel-sim");
    AUTO_FREE char *socket = xasprintf("%s/control.sock", directory);
    struct demo demo = {directory, simulator, socket, .json = invocation.json};

    int r = run_demo(&demo, invocation.places.listen, pace_ms, &err);
    if (demo.agent && kill(demo.agent, SIGTERM) == 0)
        (void)waitpid(demo.agent, NULL, 0);
    if (directory_remove(directory, &cleanup_error) < 0)
        log_line("%s", cleanup_error.message);
    if (r == -EINTR)
        return OUTCOME_DONE;
    log_line("%s", err.message);
    return OUTCOME_NOT_DONE;
}

const struct command demo_command = {
    "demo",
    "",
    "Run the agent on a simulated node, and let faults happen",
    "It needs no GPU and touches none. Its files are removed when it stops.\n"
    "\nExample:\n"
    "  gpukeel demo --listen 127.0.0.1:0 --pace 5s\n",
    run,
};
