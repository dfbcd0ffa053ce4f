#include "base/options.h"

#include "base/text.h"

#include <ctype.h>

static void read_environment(const struct flag *const tables[])
{
    for (; *tables; tables++) {
        for (const struct flag *flag = *tables; flag->name; flag++) {
            const char *value = flag->variable ? getenv(flag->variable) : NULL;
            if (value && *value)
                *flag->value = value;
        }
    }
}

static const struct flag *find_flag(const struct flag *const tables[], const char *word,
                                    struct error *err)
{
    size_t dashes = strspn(word, "-");
    struct phrase name = phrase_format("%.*s", (int)strcspn(word + dashes, "="), word + dashes);
    struct suggestion suggestion = {.typed = name.text};

    for (; *tables; tables++) {
        for (const struct flag *flag = *tables; flag->name; flag++) {
            if (dashes == 2 && text_equal(flag->name, name.text))
                return flag;
            suggestion_offer(&suggestion, flag->name);
        }
    }
    if (suggestion.best)
        error_format(err, -EINVAL, "unknown option %s; did you mean --%s?", word, suggestion.best);
    else
        error_format(err, -EINVAL, "unknown option %s; --help lists the options", word);
    return NULL;
}

/* Returns the number of words that the flag at `words` takes up. */
static int take_flag(char **words, const struct flag *const tables[], struct error *err)
{
    const struct flag *flag = find_flag(tables, words[0], err);
    if (!flag)
        return -EINVAL;

    const char *equals = strchr(words[0], '=');
    if (!flag->argument && equals)
        return error_set(err, -EINVAL, "--%s takes no value", flag->name);
    if (!flag->argument) {
        *flag->enabled = true;
        return 1;
    }
    if (!equals && (!words[1] || text_after(words[1], "--")))
        return error_set(err, -EINVAL, "--%s needs a value: --%s %s", flag->name, flag->name,
                         flag->argument);
    *flag->value = equals ? equals + 1 : words[1];
    return equals ? 1 : 2;
}

int options_parse(char **argv, const struct flag *const tables[], struct operands *ret_operands,
                  struct error *err)
{
    struct operands operands = {.words = argv};

    read_environment(tables);
    for (char **next = argv; *next && !operands.command;) {
        char *word = *next;
        int taken = 1;

        if (text_equal(word, "--"))
            operands.command = next + 1;
        else if (text_equal(word, "--help") || text_equal(word, "-h"))
            operands.help = true;
        else if (word[0] != '-' || !word[1] || isdigit((unsigned char)word[1]))
            operands.words[operands.count++] = word;
        else if ((taken = take_flag(next, tables, err)) < 0)
            return taken;
        next += taken;
    }
    *ret_operands = operands;
    return 0;
}

void options_print_help(FILE *out, const struct flag *table)
{
    for (const struct flag *flag = table; flag->name; flag++) {
        struct phrase usage =
            phrase_format("--%s %s", flag->name, flag->argument ? flag->argument : "");

        (void)fprintf(out, "  %-21s  %s", usage.text, flag->help);
        if (flag->variable)
            (void)fprintf(out, " [%s]", flag->variable);
        (void)fputc('\n', out);
    }
}
