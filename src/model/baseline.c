#include "model/baseline.h"

#include "model/catalogue.h"
#include "model/siblings.h"

#include <math.h>

#define LATELY_MINUTES 1440.0F
#define STEADY_WITHIN 0.1

int baseline_steady_level(const struct gpu *gpu, size_t ago)
{
    const struct minute *minute = &gpu->recent.minutes[ago], *before = minute + 1;
    double watts = minute_mean(minute, FIGURE_POWER);
    double level = LOAD_LEVELS * watts / gpu_rated_watts(gpu);

    if (ago >= RECENT_MINUTES || isnan(level) || !minute->counts[FIGURE_TEMPERATURE] ||
        minute->busy_samples < (1 - STEADY_WITHIN) * minute->samples || !minute_is_busy(before) ||
        !(fabs(minute_mean(before, FIGURE_POWER) / watts - 1) <= STEADY_WITHIN))
        return -1;
    return (int)fmin(level, LOAD_LEVELS - 1);
}

struct habit habit_of_minute(const struct node *node, const struct gpu *gpu,
                             const struct minute *minute)
{
    struct siblings siblings =
        siblings_in_minute(node, gpu, minute, LIKE_IN_POWER, FIGURE_TEMPERATURE);
    double celsius = minute_mean(minute, FIGURE_TEMPERATURE);

    return (struct habit){
        .minutes = 1,
        .watts = (float)minute_mean(minute, FIGURE_POWER),
        .celsius = (float)celsius,
        .hertz = (float)fmax(minute_mean(minute, FIGURE_SM_CLOCK), 0),
        .lead_minutes = siblings.count > 0 ? 1.0F : 0.0F,
        .lead_celsius = siblings.count > 0 ? (float)(celsius - siblings.median) : 0,
    };
}

double habit_warming(const struct habit *habit, const struct habit *usual)
{
    return (habit->celsius - INLET_CELSIUS) * usual->watts / habit->watts + INLET_CELSIUS -
           usual->celsius;
}

/* A plain mean until there are `horizon` minutes in it, and from then on a fading one. */
static void habit_add(struct habit *habit, const struct habit *minute, float horizon)
{
    habit->minutes = fminf(habit->minutes + 1, horizon);
    habit->watts += (minute->watts - habit->watts) / habit->minutes;
    habit->celsius += (minute->celsius - habit->celsius) / habit->minutes;
    if (minute->hertz > 0)
        habit->hertz += (minute->hertz - habit->hertz) / (habit->hertz > 0 ? habit->minutes : 1);
    if (minute->lead_minutes == 0) {
        habit->lead_minutes = fmaxf(habit->lead_minutes - 1, 0);
        return;
    }
    habit->lead_minutes = fminf(habit->lead_minutes + 1, horizon);
    habit->lead_celsius += (minute->lead_celsius - habit->lead_celsius) / habit->lead_minutes;
}

static void learn_habit(const struct node *node, struct gpu *gpu)
{
    struct baseline *baseline = &gpu->past.baseline;
    int number = baseline_steady_level(gpu, 1);

    if (number < 0)
        return;
    struct load_level *level = &baseline->levels[number];
    struct habit minute = habit_of_minute(node, gpu, &gpu->recent.minutes[1]);

    baseline->last_level = number;
    if (!level->since_wall_ms || level->since_wall_ms > node->now.wall_ms)
        level->since_wall_ms = node->now.wall_ms;
    if (level->lately.minutes == 0 && (level->first.minutes < HABIT_MINUTES ||
                                       node->now.wall_ms - level->since_wall_ms < FIRST_HABIT_MS))
        habit_add(&level->first, &minute, INFINITY);
    else
        habit_add(&level->lately, &minute, LATELY_MINUTES);
}

static void follow_versions(const struct node *node, struct gpu *gpu)
{
    struct baseline *baseline = &gpu->past.baseline;
    struct era *era = &baseline->era;

    if (text_conflicts(era->driver, node->driver.version) ||
        text_conflicts(era->vbios, gpu->id.vbios))
        baseline->era_before = TAKE_AS(*era, (struct era){0});
    if (!era->since_wall_ms) {
        era->since_wall_ms =
            gpu->recent.minutes[1].started_ms - node->now.steady_ms + node->now.wall_ms;
        baseline->xids_counted_until_wall_ms = era->since_wall_ms;
    }
    if (node->driver.version[0])
        TEXT_COPY(era->driver, node->driver.version);
    if (gpu->id.vbios[0])
        TEXT_COPY(era->vbios, gpu->id.vbios);
}

/* A restarted agent reads this boot's log again, so bursts are told apart by their time. */
static void count_xids(const struct node *node, struct gpu *gpu)
{
    struct baseline *baseline = &gpu->past.baseline;
    int64_t *until_ms = &baseline->xids_counted_until_wall_ms;

    baseline->era.watched_ms +=
        gpu->recent.minutes[0].started_ms - gpu->recent.minutes[1].started_ms;
    *until_ms = MIN(*until_ms, node->now.wall_ms + EVENT_BURST_GAP_MS); /* the clock was set back */
    FOR_EACH_OF(tally, node->events.tallies, node->events.tally_count) {
        const struct event *event = &tally->first;

        if (event->kind != EVENT_XID || !pci_equal(event->pci, gpu->id.pci) ||
            catalogue_event(event).blame == BLAME_APPLICATION)
            continue;
        if (event->wall_ms > *until_ms) {
            baseline->era.xids++;
            baseline->era.last_xid = event->code;
        }
        *until_ms = MAX(*until_ms, event->wall_ms + EVENT_BURST_GAP_MS);
    }
}

void baseline_learn(const struct node *node, struct gpu *gpu)
{
    struct baseline *baseline = &gpu->past.baseline;

    /* Another slot has other air. */
    if (pci_compare(baseline->slot, gpu->id.pci) != 0)
        memset(baseline->levels, 0, sizeof(baseline->levels));
    baseline->slot = gpu->id.pci;
    learn_habit(node, gpu);
    follow_versions(node, gpu);
    if (node->log_read)
        count_xids(node, gpu);
}
