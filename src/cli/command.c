#include "cli/command.h"

#include "base/log.h"
#include "base/text.h"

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

const char *command_take_name(char **argv)
{
    struct places places;

    places_init(&places);
    for (; *argv && (*argv)[0] == '-'; argv++) {
        if (text_equal(*argv, "--"))
            return NULL;
        for (const struct flag *flag = places.flags; flag->name; flag++)
            if (argv[1] && text_equal(*argv + strspn(*argv, "-"), flag->name)) {
                argv++;
                break;
            }
    }

    const char *name = *argv;
    for (; *argv; argv++)
        argv[0] = argv[1];
    return name;
}

static const char *last_word(const struct command *member)
{
    return strrchr(member->name, ' ') + 1;
}

static int print_group_help(const struct command *group, const struct command *const members[])
{
    (void)printf("Usage: gpukeel %s %s\n%s.\n\nCommands:\n", group->name, group->operands,
                 group->summary);
    for (; *members; members++)
        (void)printf("  %-10s %s\n", last_word(*members), (*members)->summary);
    (void)printf("\n%s\n`gpukeel %s COMMAND --help` gives a command's options.\n", group->details,
                 group->name);
    return EXIT_SUCCESS;
}

int command_dispatch(const struct command *group, const struct command *const members[],
                     char **argv)
{
    struct suggestion suggestion = {.typed = command_take_name(argv)};

    if (!suggestion.typed && *argv && (text_equal(*argv, "--help") || text_equal(*argv, "-h")))
        return print_group_help(group, members);
    for (; *members; members++) {
        if (!suggestion.typed || text_equal(suggestion.typed, last_word(*members)))
            return (*members)->run(*members, argv);
        suggestion_offer(&suggestion, last_word(*members));
    }
    if (suggestion.best)
        command_misused(group, "unknown command \"%s\"; did you mean %s?", suggestion.typed,
                        suggestion.best);
    command_misused(group, "unknown command \"%s\"; gpukeel %s --help lists them", suggestion.typed,
                    group->name);
}

void command_print_json(const json_t *value)
{
    (void)json_dumpf(value, stdout, JSON_INDENT(2) | JSON_STYLE);
    (void)putchar('\n');
}
