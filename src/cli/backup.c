/* backup.c - gpukeel backup: copy the store while the agent runs. */
#include "store/backup.h"

#include "base/text.h"
#include "cli/command.h"

static int run_backup(const struct command *command, char **argv)
{
    struct invocation invocation;
    struct error err;

    command_parse(command, argv, NULL, &invocation);
    if (invocation.operands.count != 1 || text_equal(invocation.operands.words[0], "-"))
        command_misused(command, "name the one file to write");

    const char *path = invocation.operands.words[0];
    if (store_backup(invocation.places.state_dir, path, &err) < 0) {
        error_prefix(&err, "no backup was made");
        return command_fail(&invocation, OUTCOME_NOT_DONE, &err);
    }
    AUTO_JSON json_t *reply = json_pack("{so}", "file", json_text(path));
    if (invocation.json)
        command_print_json(reply);
    else
        (void)printf("Copied the store to %s and checked the copy.\n",
                     json_get_text(reply, "file"));
    return OUTCOME_DONE;
}

const struct command backup_command = {
    "backup",
    "FILE",
    "Copy the incidents, targets, jobs and history to one file",
    "The agent may go on running. It takes root, or the agent's own user.\n"
    "To restore, stop the agent, remove gpukeel.db* from the state directory, and put the\n"
    "copy there as gpukeel.db, with the directory's owner. Exit status: 0 done, 2 not done.\n\n"
    "Examples:\n"
    "  sudo gpukeel backup /var/backups/gpukeel.db\n",
    run_backup,
};
