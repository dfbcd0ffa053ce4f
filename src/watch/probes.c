#include "watch/probes.h"

#include "base/memory.h"
#include "watch/inventory.h"
#include "watch/probe_link.h"

#define RETRY_MS (2 * SECOND_MS)

/* How long the other GPUs get to answer before a hang is put down to the driver as a whole. */
#define SECOND_OPINION_MS (3 * SECOND_MS)

enum phase {
    PHASE_NONE,
    PHASE_READING,
    PHASE_ENDING, /* it was told to exit, or has said that it will */
    PHASE_STUCK,
};

struct probe {
    struct probes *owner;
    enum phase phase;
    struct probe_link link;
    struct probe_plan plan;
    struct cycle cycle;
    bool has_cycled;
    struct probe_call stuck_in;
    int64_t stuck_ms; /* when that was noticed */
};

struct probes {
    struct event_base *base;
    struct node *node;
    const struct config *config;
    const struct privileges *privileges;
    struct probe_events events;

    struct probe slots[PROBES_MAX];
    int64_t start_after_ms;
    int64_t last_cycle_ms;
    char library[256];
    bool keep_reading, hasty;

    struct order {
        const struct probe *probe; /* NULL while there is none */
        order_answered_fn *answered;
        void *context;
        struct clock_table *clocks;
    } order;
};

static struct probe *find_in_phase(struct probes *probes, enum phase phase)
{
    FOR_EACH(probe, probes->slots)
        if (probe->phase == phase)
            return probe;
    return NULL;
}

static struct gpu *stuck_gpu(const struct probes *probes, const struct probe *probe)
{
    if (probe->phase != PHASE_STUCK)
        return NULL;
    return inventory_find_or_add(probes->node, probe->stuck_in.gpu);
}

static void set_driver(struct node *node, enum driver_state state, const char *detail)
{
    struct driver *driver = &node->driver;

    driver->state = state;
    TEXT_COPY(driver->detail, detail);
    driver->failure = (struct failed_call){0};
    driver->down_since_ms = state == DRIVER_UP ? 0 : driver->down_since_ms ?: node->now.steady_ms;
}

static void end_probe(struct probe *probe, enum phase phase)
{
    probe->phase = phase;
    probe_link_dismiss(&probe->link);
}

static int take_driver(struct probe *probe, const struct frame *frame)
{
    struct node *node = probe->owner->node;
    struct probe_driver report;

    if (frame_copy(frame, &report, sizeof(report)) < 0 || report.state >= DRIVER_STATE_COUNT)
        return -EBADMSG;
    TEXT_COPY(probe->owner->library, report.library);
    if (report.version[0])
        TEXT_COPY(node->driver.version, report.version);
    if (report.state == DRIVER_UP)
        return 0; /* believed once the GPUs have answered too */

    probe->phase = PHASE_ENDING;
    probe->owner->start_after_ms = node->now.steady_ms + RETRY_MS;
    set_driver(node, report.state, report.detail);
    if (report.state == DRIVER_NO_DEVICES)
        inventory_end_cycle(node, &probe->cycle);
    probe->owner->events.changed(probe->owner->events.context, false);
    return 0;
}

static int take_xid(struct node *node, const struct frame *frame)
{
    struct probe_xid xid;

    int r = frame_copy(frame, &xid, sizeof(xid));
    if (r == 0)
        event_log_note_nvml_xid(node, xid.pci, xid.code);
    return r;
}

/* The driver has one lock for all GPUs, so a GPU is blamed only now that the others have answered.
 */
static void blame_hung_gpus(struct probes *probes)
{
    FOR_EACH(probe, probes->slots) {
        struct gpu *gpu = stuck_gpu(probes, probe);
        if (gpu && gpu->state != GPU_LOST)
            inventory_mark_hung(probes->node, gpu, &probe->stuck_in.call);
    }
}

static bool avoids(const struct probe *probe, const struct gpu *gpu)
{
    FOR_EACH_OF(key, probe->plan.avoid, probe->plan.avoid_count)
        if (pci_equal(key->pci, gpu->id.pci))
            return true;
    return false;
}

/* A probe from the time of a release may outlast it, and says nothing of the GPUs that it avoids.
 */
static void keep_avoided_gpus_released(const struct probe *probe)
{
    FOR_EACH_OF(gpu, probe->owner->node->gpus, probe->owner->node->gpu_count)
        gpu->listed |= gpu->state == GPU_RELEASED && !gpu->slot.suspended && avoids(probe, gpu);
}

static void end_cycle(struct probe *probe)
{
    struct probes *probes = probe->owner;

    if (probes->last_cycle_ms <= probe->link.started_ms)
        probes->node->driver.init_ns = probe_link_init_ns(&probe->link);
    probe->has_cycled = true;
    probes->last_cycle_ms = probes->node->now.steady_ms;
    set_driver(probes->node, DRIVER_UP, "");
    blame_hung_gpus(probes);
    keep_avoided_gpus_released(probe);
    inventory_end_cycle(probes->node, &probe->cycle);
    if (probe->plan.interval_ms == 0) {
        probe->phase = PHASE_ENDING;
        probes->start_after_ms = INT64_MAX;
    }
    probes->events.changed(probes->events.context, true);
}

static void end_order(struct probes *probes, const struct probe_answer *answer)
{
    struct order order = TAKE_AS(probes->order, (struct order){0});

    order.answered(order.context, answer, order.clocks);
    free(order.clocks);
}

static int take_clocks(struct order *order, const struct frame *frame)
{
    AUTO_FREE struct clock_table *clocks = NEW(struct clock_table);

    if (!order->probe || order->clocks || frame_copy(frame, clocks, sizeof(*clocks)) < 0 ||
        clocks->count > MEMORY_CLOCKS_MAX)
        return -EBADMSG;
    FOR_EACH(row, clocks->rows)
        row->count = MIN(row->count, GRAPHICS_CLOCKS_MAX);
    order->clocks = TAKE(clocks);
    return 0;
}

static int take_answer(struct probes *probes, const struct frame *frame)
{
    struct probe_answer answer;

    if (!probes->order.probe || frame_copy(frame, &answer, sizeof(answer)) < 0)
        return -EBADMSG;
    answer.detail[sizeof(answer.detail) - 1] = '\0';
    end_order(probes, &answer);
    return 0;
}

static int on_frame(void *context, const struct frame *frame)
{
    struct probe *probe = context;
    struct node *node = probe->owner->node;

    if (probe->phase != PHASE_READING)
        return 0;
    node->now = clock_now();
    switch (frame->type) {
    case PROBE_DRIVER:
        return take_driver(probe, frame);
    case PROBE_GPU:
    case PROBE_LINKS:
    case PROBE_PROCESSES:
    case PROBE_INSTANCES:
        return inventory_take(node, &probe->cycle, frame);
    case PROBE_XID:
        return take_xid(node, frame);
    case PROBE_CALLS:
        return probe_link_take_costs(&probe->link, frame, &node->telemetry);
    case PROBE_CLOCKS:
        return take_clocks(&probe->owner->order, frame);
    case PROBE_ANSWER:
        return take_answer(probe->owner, frame);
    case PROBE_CYCLE_END:
        end_cycle(probe);
        return 0;
    default:
        return -EBADMSG;
    }
}

static void note_crash(struct probe *probe, int fatal_signal, const struct probe_call *call)
{
    struct node *node = probe->owner->node;

    set_driver(node, DRIVER_CRASHED, fatal_signal ? strsignal(fatal_signal) : "The process ended");
    node->driver.failure = call->call;
}

static void on_exit_seen(void *context)
{
    struct probe *probe = context;
    struct probes *probes = probe->owner;
    struct probe_call call;

    probes->node->now = clock_now();
    if (probe->phase == PHASE_READING) {
        int fatal_signal = probe_link_fatal_signal(&probe->link);
        bool in_call = probe_link_call(&probe->link, &call);

        /* Otherwise it left because the driver was unloaded or its GPUs changed. */
        if (fatal_signal || in_call)
            note_crash(probe, fatal_signal, &call);
        if (fatal_signal || in_call || probes->last_cycle_ms < probe->link.started_ms)
            probes->start_after_ms = probes->node->now.steady_ms + RETRY_MS;
    }
    probe_link_close(&probe->link);
    probe->phase = PHASE_NONE;
    probes->events.changed(probes->events.context, false);
}

static struct probe_plan make_plan(struct probes *probes)
{
    const struct node *node = probes->node;
    struct probe_plan plan = {.protocol = PROBE_PROTOCOL, .hasty = probes->hasty};

    plan.interval_ms = probes->keep_reading ? (uint32_t)probes->config->interval_ms : 0;
    inventory_plan(node, &plan);
    FOR_EACH(probe, probes->slots) {
        const struct gpu *gpu = stuck_gpu(probes, probe);
        if (gpu && plan.avoid_count < GPUS_MAX)
            plan.avoid[plan.avoid_count++] =
                (struct probe_gpu_key){gpu->id.pci, probe->stuck_in.gpu.nvml_index};
    }
    return plan;
}

/* A probe that avoids GPUs asks only for those that were on the bus when it started. */
static bool plan_outdated(const struct probe_plan *old, const struct probe_plan *new)
{
    return old->interval_ms != new->interval_ms || old->avoid_count != new->avoid_count ||
           memcmp(old->avoid, new->avoid, old->avoid_count * sizeof(old->avoid[0])) != 0 ||
           (new->on_bus_count > old->on_bus_count && old->interval_ms > 0);
}

static void start_probe(struct probes *probes, struct probe *probe)
{
    struct node *node = probes->node;
    struct error err;

    probes->events.before_start(probes->events.context);
    *probe = (struct probe){.owner = probes, .plan = make_plan(probes)};

    /* Even initialising the library wakes GPUs, so when all of them rest there is no probe. */
    if (probe->plan.on_bus_count > 0 && probe->plan.avoid_count >= probe->plan.on_bus_count &&
        !find_in_phase(probes, PHASE_STUCK)) {
        probes->start_after_ms = node->now.steady_ms + RETRY_MS;
        set_driver(node, DRIVER_UP, "");
        inventory_end_cycle(node, &probe->cycle);
        return;
    }

    int r = probe_link_open(&probe->link, probes->base, probes->privileges, &probe->plan,
                            (struct probe_link_events){on_frame, on_exit_seen, probe}, &err);
    if (r == 0) {
        probe->phase = PHASE_READING;
        node->telemetry.probe_starts++;
    } else if (r != -EBUSY) {
        probes->start_after_ms = node->now.steady_ms + RETRY_MS;
        set_driver(node, DRIVER_FAILED, err.message);
    }
}

static bool overdue(const struct probes *probes, const struct probe_call *call)
{
    const struct config *config = probes->config;
    bool slow = call->patience == CALL_SLOW;

    /* Attaching may only be slow, and a GPU that is never given the time would never come up. */
    if (call->patience == CALL_ATTACHES) {
        const struct gpu *gpu = inventory_find(probes->node, call->gpu);
        slow = gpu && gpu->state == GPU_HUNG && text_equal(gpu->failure.name, call->call.name) &&
               !gpu->sampled_ms;
    }
    return probes->node->now.steady_ms - call->call.since_ms >
           (slow ? config->init_timeout_ms : config->call_timeout_ms);
}

static void check_deadline(struct probes *probes, struct probe *probe)
{
    struct driver *driver = &probes->node->driver;
    struct probe_call call;

    if (!probe_link_call(&probe->link, &call))
        return;
    if (overdue(probes, &call)) {
        probe->stuck_in = call;
        probe->stuck_ms = probes->node->now.steady_ms;
        end_probe(probe, PHASE_STUCK);
        return;
    }

    /* A failed initialisation returns at once, so a long one means that the driver is back. */
    bool long_init =
        call.patience == CALL_SLOW && probes->node->now.steady_ms - call.call.since_ms > RETRY_MS;
    if (long_init && driver->state != DRIVER_HUNG && driver->state != DRIVER_RELEASED &&
        !find_in_phase(probes, PHASE_STUCK))
        set_driver(probes->node, DRIVER_STARTING, "");
    if ((driver->state == DRIVER_STARTING || driver->state == DRIVER_UP) &&
        !find_in_phase(probes, PHASE_STUCK))
        driver->failure = call.call;
}

static void blame_driver_unless_others_answer(struct probes *probes, const struct probe *probe)
{
    struct node *node = probes->node;
    struct driver *driver = &node->driver;
    bool all_stuck = node->telemetry.stuck_probes == PROBES_MAX;
    int64_t patience_ms = MIN(SECOND_OPINION_MS, probes->config->call_timeout_ms);

    if ((driver->state != DRIVER_UP && driver->state != DRIVER_STARTING) ||
        (probes->last_cycle_ms >= probe->stuck_ms && !all_stuck))
        return;
    if (node->now.steady_ms - probe->stuck_ms < patience_ms && !all_stuck) {
        driver->failure = probe->stuck_in.call;
        return;
    }
    set_driver(node, DRIVER_HUNG, "");
    driver->failure = probe->stuck_in.call;
    driver->down_since_ms = driver->failure.since_ms;
}

static bool holds_released_gpu(const struct probe *probe, const struct node *node)
{
    bool holds = node->release.whole;

    FOR_EACH_OF(gpu, node->gpus, node->gpu_count)
        holds |= gpu->released && !avoids(probe, gpu);
    return holds && probe->phase != PHASE_NONE;
}

/* While all is released the driver may come and go, and that is no fault. */
static void follow_release(struct probes *probes)
{
    struct node *node = probes->node;
    struct release_state *release = &node->release;

    if (release->whole && !(node->driver.state == DRIVER_HUNG && node->telemetry.stuck_probes)) {
        set_driver(node, DRIVER_RELEASED, "");
    } else if (!release->whole && node->driver.state == DRIVER_RELEASED) {
        node->driver.down_since_ms = probes->start_after_ms = 0;
        set_driver(node, DRIVER_STARTING, "");
    }
    release->let_go = release->active;
    FOR_EACH(probe, probes->slots) {
        if (!release->active || !holds_released_gpu(probe, node))
            continue;
        release->let_go = false;
        if (probe->phase == PHASE_READING)
            end_probe(probe, PHASE_ENDING);
        if (probe->phase == PHASE_STUCK)
            TEXT_COPY(release->stuck_in, probe->stuck_in.call.name);
    }
}

void probes_tend(struct probes *probes)
{
    struct node *node = probes->node;

    node->telemetry.stuck_probes = 0;
    FOR_EACH(probe, probes->slots) {
        if (probe->phase == PHASE_READING || probe->phase == PHASE_ENDING)
            check_deadline(probes, probe);
        node->telemetry.stuck_probes += probe->phase == PHASE_STUCK;
    }

    follow_release(probes);
    if (probes->order.probe && probes->order.probe->phase != PHASE_READING)
        end_order(probes, &(struct probe_answer){ANSWERED_ABSENT, "the driver did not answer"});

    struct probe *reading = find_in_phase(probes, PHASE_READING),
                 *free_slot = find_in_phase(probes, PHASE_NONE);
    if (reading) {
        const struct probe_plan plan = make_plan(probes);
        if (plan_outdated(&reading->plan, &plan) && !probes->order.probe)
            end_probe(reading, PHASE_ENDING);
    } else if (free_slot && !node->release.whole && !find_in_phase(probes, PHASE_ENDING) &&
               node->now.steady_ms >= probes->start_after_ms) {
        start_probe(probes, free_slot);
    }

    FOR_EACH(probe, probes->slots)
        if (probe->phase == PHASE_STUCK)
            blame_driver_unless_others_answer(probes, probe);
}

bool probes_adopt_if_stuck(struct probes *probes, int beacon_fd)
{
    struct probe *probe = find_in_phase(probes, PHASE_NONE);
    struct probe_call call;

    if (!probe || !probe_beacon_peek(beacon_fd, &call) || !overdue(probes, &call))
        return false;
    *probe = (struct probe){probes, PHASE_STUCK, .stuck_in = call,
                            .stuck_ms = probes->node->now.steady_ms};
    return true;
}

void probes_keep_reading(struct probes *probes)
{
    probes->keep_reading = true;
}

void probes_hasten(struct probes *probes)
{
    probes->hasty = true;
}

bool probes_take_orders(struct probes *probes)
{
    const struct probe *probe = find_in_phase(probes, PHASE_READING);
    return probe && probe->has_cycled;
}

bool probes_order(struct probes *probes, const struct probe_order *order,
                  order_answered_fn *answered, void *context)
{
    struct probe *probe = find_in_phase(probes, PHASE_READING);

    if (!probes_take_orders(probes) || probes->order.probe ||
        probe_link_send(&probe->link, order) < 0)
        return false;
    probes->order = (struct order){probe, answered, context};
    return true;
}

const char *probes_library(const struct probes *probes)
{
    return probes->library;
}

struct probes *probes_new(struct event_base *base, struct node *node, const struct config *config,
                          const struct privileges *privileges, struct probe_events events)
{
    struct probes *probes = NEW(struct probes);

    *probes = (struct probes){base, node, config, privileges, events};
    probes->keep_reading = node_is_followed(node);
    set_driver(node, DRIVER_STARTING, "");
    return probes;
}

void probes_free(struct probes *probes)
{
    if (!probes)
        return;
    FOR_EACH(probe, probes->slots)
        probe_link_close(&probe->link);
    free(probes->order.clocks);
    free(probes);
}
