/* release.c - get out of the way of a reset, a driver upgrade or a virtual machine. */
#include "base/log.h"
#include "cli/foreground.h"
#include "cli/maintenance/reset.h"
#include "config/value.h"
#include "model/persistence.h"
#include "model/selection.h"

#define DURATION_DEFAULT "30m"
#define TIMEOUT_DEFAULT "60s"

static void tell(const struct invocation *invocation, const json_t *account, layout_fn *layout)
{
    struct page page = page_for(stdout);

    if (!invocation->json)
        layout(&page, account);
    page_print(&page, stdout);
    (void)fflush(stdout);
}

static int fail(const struct error *err)
{
    log_line("%s", err->message);
    return OUTCOME_NOT_DONE;
}

static int list_holders(const struct invocation *invocation, struct maintenance *maintenance)
{
    struct error err;

    if (maintenance_survey(maintenance, &err) < 0)
        return fail(&err);
    tell(invocation, maintenance->account, maintenance_holders_text);
    return OUTCOME_DONE;
}

static int end(const struct invocation *invocation, struct maintenance *maintenance)
{
    struct error err;

    if (isatty(STDERR_FILENO))
        (void)fputs("Waiting for the GPUs...\r", stderr);
    int outcome = maintenance_end(maintenance, &err);
    if (isatty(STDERR_FILENO))
        (void)fputs("\033[K", stderr);
    if (outcome < 0)
        return fail(&err);
    tell(invocation, maintenance->account, maintenance_end_text);
    return outcome;
}

static int release_for_command(const struct invocation *invocation, struct maintenance *maintenance)
{
    char **work = invocation->operands.command;
    const bool resets = reset_is_command(work);
    const int64_t began_ms = clock_steady_ms();
    int status = resets ? reset_run(maintenance, work, invocation->json)
                        : (invocation->json ? foreground_run_aside : foreground_run)(NULL, work);

    if (resets && status == 0)
        reset_tell_agent(maintenance, work, began_ms);
    json_put(maintenance->account, "command_status", json_integer(status));
    int outcome = end(invocation, maintenance);
    if (status != 0)
        log_line("%s failed with status %d%s", work[0], status,
                 status == STATUS_NOT_FOUND ? ""
                 : resets                   ? reset_obstacle(maintenance)
                                            : maintenance_daemon_obstacle(maintenance));
    return status ?: outcome;
}

static void how_to_end(struct page *page, const json_t *account)
{
    if (*json_get_text(account, "id"))
        page_wrap(page, TONE_PLAIN, 0, "When you are done, run `gpukeel release --end`.");
    if (json_get_flag(account, "stops_persistenced"))
        page_wrap(page, TONE_PLAIN, 0,
                  "If the release expires instead, run `systemctl start " PERSISTENCE_DAEMON "`.");
}

static int begin(const struct invocation *invocation, struct maintenance *maintenance)
{
    struct error err;

    if (maintenance_begin(maintenance, &err) < 0)
        return fail(&err);
    tell(invocation, maintenance->account, maintenance_begin_text);
    if (invocation->operands.command)
        return release_for_command(invocation, maintenance);
    tell(invocation, maintenance->account, how_to_end);
    return json_get_flag(maintenance->account, "agent") ? OUTCOME_DONE : OUTCOME_PARTLY_DONE;
}

static int run_release(const struct command *command, char **argv)
{
    struct invocation invocation;
    AUTO_MAINTENANCE struct maintenance maintenance = {&invocation.places};
    const char *duration = NULL, *timeout = TIMEOUT_DEFAULT;
    bool ending = false, only_holders = false;
    const struct flag flags[] = {
        {"gpus", "LIST", GPUS_HELP " (all)", &maintenance.gpus},
        {"for", "DURATION", "take them back after this long at the latest (" DURATION_DEFAULT ")",
         &duration},
        {"stop-persistenced", NULL, "stop " PERSISTENCE_DAEMON ", and start it afterwards",
         .enabled = &maintenance.stop_persistenced},
        {"end", NULL, "take released GPUs back now, and verify them", .enabled = &ending},
        {"holders", NULL, "release nothing; only name who has the GPUs open",
         .enabled = &only_holders},
        {"timeout", "DURATION", "the wait to let go, and for their return (" TIMEOUT_DEFAULT ")",
         &timeout},
        {0},
    };
    struct error err;

    command_parse(command, argv, flags, &invocation);
    char **work = invocation.operands.command;
    if (invocation.operands.count > 0 || (work && !*work))
        command_misused(command, "give the command after --, and GPUs with --gpus");
    if (ending + only_holders + (work || duration || maintenance.stop_persistenced) > 1)
        command_misused(command, "--end and --holders each go only with --gpus and --timeout");
    if (maintenance.gpus && selection_check(maintenance.gpus, &err) < 0)
        command_misused(command, "--gpus: %s", err.message);
    if (value_duration(duration ?: DURATION_DEFAULT, SECOND_MS, RELEASE_LONGEST_MS,
                       &maintenance.duration_ms, &err) < 0)
        command_misused(command, "--for: %s", err.message);
    if (value_duration(timeout, 1, HOUR_MS, &maintenance.timeout_ms, &err) < 0)
        command_misused(command, "--timeout: %s", err.message);

    int status = (only_holders ? list_holders : ending ? end : begin)(&invocation, &maintenance);
    if (invocation.json && maintenance.account)
        command_print_json(maintenance.account);
    return status;
}

const struct command release_command = {
    "release",
    "[-- COMMAND]",
    "Let go of GPUs for a reset, a driver upgrade or a virtual machine",
    "It returns, or runs COMMAND, once gpukeel has the GPUs closed, and names their\n"
    "other holders. The kernel log is still read. Afterwards settings are reapplied\n"
    "and the node is verified. Around `nvidia-smi -r`, persistence is turned off.\n"
    "Exit status: 0 done, 1 partly done, 2 not released or not ready; or that of\n"
    "COMMAND if it fails.\n"
    "\nExamples:\n"
    "  gpukeel release -- nvidia-smi -r -i 0000:5d:00.0\n"
    "  gpukeel release --stop-persistenced --for 1h -- ./upgrade-driver.sh\n"
    "  gpukeel release --gpus 3 --for 10m\n"
    "  gpukeel release --end\n",
    run_release,
};
