/* life - play nodes' lives through the agent's pipeline, and hold it to the truth. */
#include "life.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/options.h"

#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <sysexits.h>

static struct host_tree tree;
static char last_words[64];

static void on_crash(int number)
{
    (void)!write(STDERR_FILENO, last_words, strlen(last_words));
    (void)raise(number);
}

static void narrate(const struct life *life, const struct step *step)
{
    (void)printf("  %5" PRId64 " s ", (life->truth.now_ms - life->truth.born_ms) / SECOND_MS);
    step_print(step);
    (void)printf("\n");
}

/* Returns the invariant that broke, or NULL. */
static const char *play(const struct script *script, bool aloud)
{
    static struct life life;

    life = (struct life){.agent = {&life.truth, &tree}, .tree = &tree};
    agent_shows_log = aloud;
    truth_begin(&life.truth, script->profile, script->driver);
    life.truth.keeps_history = script->keeps_history;
    disk_write(&(struct disk){0}, &tree);
    life_start_agent(&life);
    for (size_t i = 0; i < script->count && !life.broken; i++) {
        if (aloud)
            narrate(&life, &script->steps[i]);
        const bool taken = life_take(&life, &script->steps[i]);
        if (!taken && aloud)
            (void)printf("          (nothing happens)\n");
        if (taken && script->for_programs)
            step_export(&script->steps[i], &life.truth);
    }
    if (!life.broken)
        life_check_books(&life);
    if (life.broken && aloud)
        (void)printf("  => %s\n\n", life.complaint);
    agent_shows_log = false;
    agent_stop(&life.agent);
    life_forget_announcements(&life);
    buffer_free(&life.truth.log);
    return life.broken;
}

/* Leave out every step without which the same invariant still breaks. */
static void shrink(struct script *script, const char *broken)
{
    for (size_t before = 0; TAKE_AS(before, script->count) != script->count;)
        for (size_t i = script->count; i-- > 0;) {
            struct script shorter = *script;

            memmove(&shorter.steps[i], &shorter.steps[i + 1],
                    (--shorter.count - i) * sizeof(shorter.steps[0]));
            if (play(&shorter, false) == broken)
                *script = shorter;
        }
}

/* How often each invariant has broken. */
static struct tally {
    const char *invariant;
    int64_t count;
} tallies[32];

static int64_t count_breach(const char *invariant)
{
    struct tally *tally = tallies;

    while (tally->invariant && tally->invariant != invariant)
        tally++;
    tally->invariant = invariant;
    return ++tally->count;
}

static bool live(int64_t seed, int64_t shown_max)
{
    struct script script = script_of_seed((uint64_t)seed, false);

    TEXT_FORMAT(last_words, "seed %" PRId64 " crashes\n", seed);
    const char *broken = play(&script, false);
    if (!broken || count_breach(broken) > shown_max)
        return !broken;
    (void)printf("seed %" PRId64 ", %s on driver %d: %s\n", seed, script.profile->name,
                 script.driver, broken);
    shrink(&script, broken);
    (void)play(&script, true);
    (void)fflush(stdout);
    return false;
}

static bool export(int64_t seed)
{
    const struct script script = script_of_seed((uint64_t)seed, true);

    (void)printf("{\"profile\": \"%s\", \"gpus\": %d, \"driver\": %d}\n", script.profile->name,
                 script.profile->gpu_count, script.driver);
    return !play(&script, false);
}

static int64_t number_of(const char *text)
{
    int64_t number;

    if (text_to_integer(text, 10, &number) == 0 && number >= 0)
        return number;
    (void)fprintf(stderr, "life: \"%s\" is not a whole number\n", text);
    exit(EX_USAGE);
}

int main(int argc, char **argv)
{
    const char *seed_text = "1", *lives_text = "1", *shown_text = "1";
    bool exports = false;
    const struct flag flags[] = {
        {"seed", "N", "of the first life; the others follow it (1)", &seed_text},
        {"lives", "N", "how many to play (1)", &lives_text},
        {"show", "N", "failures to shrink and print for each invariant (1)", &shown_text},
        {"export", NULL, "print a life as JSON, to be played with the real programs",
         .enabled = &exports},
        {0},
    };
    AUTO_FREE char *root = xasprintf("%s/gpukeel-life-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    struct operands operands;
    struct error err;
    int64_t failures = 0;

    if (options_parse(argv + 1, (const struct flag *[]){flags, NULL}, &operands, &err) < 0 ||
        operands.help || operands.count > 0) {
        options_print_help(stderr, flags);
        return EX_USAGE;
    }
    const int64_t first = number_of(seed_text), lives = number_of(lives_text);
    const int64_t shown_max = number_of(shown_text);

    if (!mkdtemp(root)) {
        perror(root);
        return EX_CANTCREAT;
    }
    (void)sigaction(SIGABRT, &(struct sigaction){{on_crash}, .sa_flags = (int)SA_RESETHAND}, NULL);
    (void)sigaction(SIGSEGV, &(struct sigaction){{on_crash}, .sa_flags = (int)SA_RESETHAND}, NULL);
    (void)mallopt(M_TRIM_THRESHOLD, INT32_MAX); /* each life would fault the heap in again */
    (void)sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    host_tree_create(&tree, root);
    for (int64_t seed = first; seed < first + lives; seed++)
        failures += !(exports ? export(seed) : live(seed, shown_max));
    (void)!directory_remove(root, &err);

    for (const struct tally *tally = tallies; tally->invariant; tally++)
        (void)printf("%6" PRId64 "  %s\n", tally->count, tally->invariant);
    if (!exports)
        (void)printf("%" PRId64 " of %" PRId64 " lives failed\n", failures, lives);
    return failures > 0;
}
