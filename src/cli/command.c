#include "cli/command.h"

#include "base/log.h"

#include <stdarg.h>
#include <sysexits.h>

static _Noreturn void print_help(const struct command *command, const struct flag *const tables[])
{
    (void)printf("Usage: gpukeel %s [OPTION]... %s\n%s.\n\n%s\nOptions:\n", command->name,
                 command->operands, command->summary, command->details);
    for (; *tables; tables++)
        options_print_help(stdout, *tables);
    exit(EXIT_SUCCESS);
}

void command_misused(const struct command *command, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    log_line("%s", message);
    (void)fprintf(stderr, "Usage: gpukeel %s [OPTION]... %s\n", command->name, command->operands);
    exit(EX_USAGE);
}

void command_parse(const struct command *command, char **argv, const struct flag *flags,
                   struct invocation *ret_invocation)
{
    static const struct flag none[] = {{0}};
    struct invocation *invocation = ret_invocation;
    struct error err;

    invocation->json = false;
    places_init(&invocation->places);
    const struct flag common[] = {{"json", NULL, "print JSON", .enabled = &invocation->json}, {0}};
    const struct flag *const tables[] = {flags ? flags : none, common, invocation->places.flags,
                                         NULL};

    if (options_parse(argv, tables, &invocation->operands, &err) < 0)
        command_misused(command, "%s", err.message);
    if (invocation->operands.help)
        print_help(command, tables);
    if (invocation->operands.count > 0 && !command->operands[0])
        command_misused(command, "unexpected \"%s\"", invocation->operands.words[0]);
    places_complete(&invocation->places);
}

void command_print_json(const json_t *value)
{
    (void)json_dumpf(value, stdout, JSON_INDENT(2) | JSON_STYLE);
    (void)putchar('\n');
}
