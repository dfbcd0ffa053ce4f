/* command.c - gpukeel top: its command line. */
#include "cli/top/top.h"

#include "base/log.h"
#include "cli/command.h"
#include "model/finding.h"

static int run(const struct command *command, char **argv)
{
    bool ascii = false;
    const struct flag flags[] = {
        {"ascii", NULL, "draw with ASCII alone, whatever the locale", .enabled = &ascii}, {0}};
    struct invocation invocation;
    struct error err;

    command_parse(command, argv, flags, &invocation);
    if (!invocation.json && !(isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)))
        command_misused(command, "this needs a terminal; try ssh -t, --json, or gpukeel status");

    const enum top_style style = invocation.json ? TOP_JSON : ascii ? TOP_ASCII : TOP_BEST;
    if (top_run(&invocation.places, style, &err) == 0)
        return EXIT_SUCCESS;
    log_line("%s", err.message);
    return VERDICT_UNKNOWN;
}

const struct command top_command = {
    "top",
    "",
    "Watch the verdict, the GPUs and their processes, live",
    "It asks the agent, or while there is none, reads the GPUs itself. It changes nothing.\n"
    "The keys are on the last line; q quits. NO_COLOR switches colours off.\n"
    "With --json it prints one line each second instead.\n"
    "\nExample:\n"
    "  ssh -t node117 gpukeel top\n",
    run,
};
