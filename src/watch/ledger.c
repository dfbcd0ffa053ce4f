#include "watch/ledger.h"

#include "base/memory.h"
#include "judge/causes.h"
#include "judge/judge.h"
#include "model/platform.h"
#include "watch/clearing.h"
#include "watch/snapshot.h"

#define COLLECTION "incidents"

/* A fault that goes on changes only in its figures, which need not reach the disk at once. */
#define REFRESH_MS MINUTE_MS

static void store(struct ledger *ledger, struct incident *incident)
{
    incident->stored_wall_ms = ledger->node->now.wall_ms;
    documents_put(ledger->documents, COLLECTION, incident_name(incident->number).text,
                  incident_to_json(incident));
}

static void announce(struct ledger *ledger, struct incident *incident, enum incident_news news)
{
    store(ledger, incident);
    if (ledger->listener)
        ledger->listener(ledger->context, incident, news);
}

void ledger_close(struct ledger *ledger, struct incident *incident, enum incident_state state)
{
    incident->state = state;
    incident->closed_wall_ms = ledger->node->now.wall_ms;
    announce(ledger, incident, NEWS_CLOSED);
}

void ledger_escalate(struct ledger *ledger, struct incident *incident)
{
    if (TAKE_AS(incident->uncured, true))
        return;
    judge_escalate(&incident->finding,
                   platform_is_rented(ledger->node, ledger_gpu_of(ledger, incident)));
    announce(ledger, incident, NEWS_ESCALATED);
}

struct incident *ledger_find(const struct ledger *ledger, int64_t number)
{
    FOR_EACH_OF(incident, ledger->incidents, ledger->count)
        if (incident->number == number)
            return incident;
    return NULL;
}

struct gpu *ledger_gpu_of(const struct ledger *ledger, const struct incident *incident)
{
    if (!incident->of_one_gpu)
        return NULL;

    struct gpu *card = node_gpu_by_uuid(ledger->node, incident->gpu.uuid);
    struct gpu *in_slot = node_gpu_at(ledger->node, incident->gpu.pci);
    if (card || !in_slot)
        return card;
    return in_slot->id.uuid[0] && incident->gpu.uuid[0] ? NULL : in_slot;
}

static const struct gpu *only_gpu(const struct node *node, const struct finding *finding)
{
    FOR_EACH_OF(gpu, node->gpus, gpu_set_count(&finding->gpus) == 1 ? node->gpu_count : 0)
        if (gpu_set_has(&finding->gpus, node_position(node, gpu)) &&
            (gpu->id.pci.known || gpu->id.uuid[0]))
            return gpu;
    return NULL;
}

static bool same_fault(const struct incident *incident, const struct finding *finding)
{
    return incident->finding.code == finding->code &&
           text_equal(incident->finding.rule, finding->rule);
}

static bool is_about(const struct ledger *ledger, const struct incident *incident,
                     const struct finding *finding)
{
    if (!same_fault(incident, finding))
        return false;

    const struct gpu *gpu = only_gpu(ledger->node, finding);
    return gpu ? ledger_gpu_of(ledger, incident) == gpu : !incident->of_one_gpu;
}

static struct incident *latest_for(const struct ledger *ledger, const struct finding *finding)
{
    for (size_t i = ledger->count; i-- > 0;)
        if (is_about(ledger, &ledger->incidents[i], finding))
            return &ledger->incidents[i];
    return NULL;
}

bool ledger_has_open(const struct ledger *ledger, const struct finding *finding)
{
    const struct incident *incident = latest_for(ledger, finding);
    return incident && (incident->state == INCIDENT_OPEN || incident->holding);
}

/* A record's date is only an estimate when it is read again: the kernel's clock stops in sleep, and
 * the time of the boot may be unknown. */
static bool holds_nothing_newer(const struct ledger *ledger, const struct incident *incident,
                                const struct finding *finding)
{
    bool same_record = finding->last_record &&
                       finding->last_record == incident->finding.last_record &&
                       text_equal(incident->boot_id, ledger->node->host.boot_id);

    return same_record || finding->last_wall_ms <= incident->closed_wall_ms;
}

/* The log is read again after each restart, and says nothing of which card was in the slot. */
static bool logged_before_closing(const struct ledger *ledger, const struct finding *finding)
{
    const struct gpu *gpu = only_gpu(ledger->node, finding);

    FOR_EACH_OF(incident, ledger->incidents, finding->last_wall_ms ? ledger->count : 0) {
        bool same_place = gpu ? pci_equal(incident->gpu.pci, gpu->id.pci)
                              : !incident->of_one_gpu || incident->state == INCIDENT_RETIRED;
        bool dealt_with = incident->state != INCIDENT_OPEN && incident->state != INCIDENT_MERGED &&
                          incident->state != INCIDENT_DISABLED;

        if (same_place && dealt_with && same_fault(incident, finding) &&
            holds_nothing_newer(ledger, incident, finding))
            return true;
    }
    return false;
}

/* While a GPU is not read, a cause in its readings is out of sight, but not what it led to in the
 * log. That had no incident of its own while both were seen, and needs none now. */
static bool follows_unread_cause(const struct ledger *ledger, const struct finding *finding)
{
    const struct gpu *gpu = only_gpu(ledger->node, finding);
    const bool unread = gpu && (gpu->state == GPU_RELEASED || gpu->state == GPU_WAITING);

    FOR_EACH_OF(cause, ledger->incidents, unread && finding->last_wall_ms ? ledger->count : 0)
        if (cause->state == INCIDENT_OPEN && ledger_gpu_of(ledger, cause) == gpu &&
            !cause->finding.last_wall_ms && cause->seen_wall_ms > finding->last_wall_ms &&
            cause->finding.severity >= finding->severity)
            return true;
    return false;
}

static void note_recurrence(const struct ledger *ledger, const struct incident *incident,
                            struct finding *finding)
{
    const int64_t within_ms = policy_ms(ledger->policy, THRESHOLD_RECOVERIES_WITHIN);
    const bool rented = platform_is_rented(ledger->node, only_gpu(ledger->node, finding));
    int64_t span_ms = 0;
    size_t earlier = 0;

    for (const struct incident *other = ledger->incidents; other < incident; other++) {
        int64_t age_ms = incident->opened_wall_ms - other->opened_wall_ms;
        bool recovered = other->state == INCIDENT_CLEARED || other->state == INCIDENT_RESOLVED;

        if (recovered && age_ms <= within_ms && other->finding.severity >= finding->severity &&
            is_about(ledger, other, finding)) {
            earlier++;
            span_ms = MAX(span_ms, age_ms);
        }
    }
    judge_recurrence(finding, earlier, span_ms, rented, ledger->policy);
    if (incident->uncured)
        judge_escalate(finding, rented);
}

/* Make the finding the incident's own, keeping what could only be known when it opened. */
static void adopt(struct ledger *ledger, struct incident *incident, struct finding *finding)
{
    const struct gpu *gpu = only_gpu(ledger->node, finding);
    struct finding *old = &incident->finding;

    if (gpu) {
        gpu_identity_merge(&incident->gpu, &gpu->id);
        incident->gpu_index = gpu->index;
    }
    finding->incident = incident->number;
    finding->first_wall_ms = old->first_wall_ms ?: finding->first_wall_ms ?: incident->opened_wall_ms;
    finding->before = finding->before ?: TAKE(old->before);
    finding->affected = finding->affected ?: TAKE(old->affected);
    note_recurrence(ledger, incident, finding);

    finding_free(old);
    *old = finding_copy(finding);
    old->gpus = (struct gpu_set){0};
    incident->fires = true;
    incident->clean_ms = incident->loaded_ms = 0;
    incident->seen_wall_ms = ledger->node->now.wall_ms;
    TEXT_COPY(incident->boot_id, ledger->node->host.boot_id);
}

static void open_incident(struct ledger *ledger, struct finding *finding)
{
    const struct gpu *gpu = only_gpu(ledger->node, finding);
    struct incident *incident = APPEND(ledger->incidents, ledger->count);

    incident->number = ++ledger->last_number;
    incident->of_one_gpu = gpu != NULL;
    incident->opened_wall_ms = ledger->node->now.wall_ms;
    if (gpu)
        snapshot_describe(gpu, finding);
    snapshot_store(ledger->documents, ledger->recording, incident->number, ledger->node, gpu);
    adopt(ledger, incident, finding);
    announce(ledger, incident, NEWS_OPENED);
}

/* A milder form replaces a graver one only on the evidence that would have cleared that. */
static void continue_incident(struct ledger *ledger, struct incident *incident,
                              struct finding *finding)
{
    const enum severity before = incident->finding.severity;

    if (incident->fires || finding->severity < before) {
        bool eases = !incident->fires && finding->severity > SEVERITY_INFO && !finding->blinds &&
                     clearing_is_met(incident, ledger_gpu_of(ledger, incident), ledger->node,
                                     ledger->policy);
        if (!eases) {
            finding->dropped = !incident->fires;
            finding->incident = incident->number;
            return;
        }
    }
    adopt(ledger, incident, finding);
    if (finding->severity > before)
        announce(ledger, incident, NEWS_ESCALATED);
    else if (finding->severity < before)
        store(ledger, incident);
}

static bool still_resolved(struct incident *incident, const struct finding *finding)
{
    return incident->holding && !finding->last_wall_ms &&
           finding->severity <= incident->finding.severity &&
           finding->extent <= incident->finding.extent;
}

/* The log tells of a new driver at once, while the old one's readings still stand. */
static bool read_from_old_driver(const struct node *node, const struct finding *finding)
{
    const struct gpu *gpu = only_gpu(node, finding);
    const int64_t driver_age_ms = node->now.wall_ms - node->driver.loaded_wall_ms;

    return gpu && gpu->state == GPU_ANSWERING && !finding->last_wall_ms && driver_age_ms >= 0 &&
           driver_age_ms < node->now.steady_ms - gpu->sampled_ms;
}

static void follow_finding(struct ledger *ledger, struct finding *finding)
{
    struct incident *incident = latest_for(ledger, finding);
    bool is_open = incident && incident->state == INCIDENT_OPEN;
    const struct rule *rule = judge_find_rule(finding->rule);

    if (finding->dropped) {
        if (is_open)
            ledger_close(ledger, incident, INCIDENT_MERGED);
    } else if (is_open) {
        continue_incident(ledger, incident, finding);
    } else if (finding->severity == SEVERITY_INFO || (rule && rule->fleeting)) {
        return;
    } else if (logged_before_closing(ledger, finding) || follows_unread_cause(ledger, finding)) {
        finding->dropped = true;
    } else if (incident && still_resolved(incident, finding)) {
        incident->fires = true;
        finding->incident = incident->number;
        finding_mute(finding, "resolved by %s, until there is new evidence", incident->closed_by);
    } else if (ledger->node->driver.state != DRIVER_STARTING &&
               !read_from_old_driver(ledger->node, finding)) {
        /* Not earlier, since the GPUs may yet show that the fault is over. */
        open_incident(ledger, finding);
    }
}

static bool card_was_replaced(const struct ledger *ledger, const struct incident *incident)
{
    const struct gpu *in_slot = node_gpu_at(ledger->node, incident->gpu.pci);

    return !ledger_gpu_of(ledger, incident) && in_slot && in_slot->state == GPU_ANSWERING;
}

/* An open incident whose rule no longer fires. */
static void tend_quiet(struct ledger *ledger, struct incident *incident,
                       struct assessment *assessment, int64_t elapsed_ms)
{
    const struct gpu *gpu = ledger_gpu_of(ledger, incident);
    struct finding *finding = APPEND(assessment->findings, assessment->finding_count);
    bool observed = clearing_can_observe(incident, gpu, ledger->node, ledger->policy, assessment);
    enum incident_state state = INCIDENT_OPEN;

    *finding = finding_copy(&incident->finding);
    finding->incident = incident->number;
    if (gpu)
        gpu_set_add(&finding->gpus, node_position(ledger->node, gpu));
    if (gpu && gpu->index != incident->gpu_index)
        finding_write(&finding->history, "the card was GPU %d then, and is now GPU %d",
                      incident->gpu_index, gpu->index);
    judge_apply_override(ledger->policy, finding);
    if (observed)
        clearing_count_time(incident, gpu, ledger->policy, elapsed_ms);

    if (finding->dropped)
        state = INCIDENT_DISABLED;
    else if (card_was_replaced(ledger, incident))
        state = INCIDENT_REPLACED;
    else if (observed && clearing_is_met(incident, gpu, ledger->node, ledger->policy))
        state = INCIDENT_CLEARED;
    if (state != INCIDENT_OPEN) {
        finding->dropped = true;
        ledger_close(ledger, incident, state);
    } else if (!incident->finding.last_wall_ms) {
        finding->last_wall_ms = incident->seen_wall_ms;
    }
}

static void tend(struct ledger *ledger, struct incident *incident, struct assessment *assessment,
                 int64_t elapsed_ms)
{
    const struct node *node = ledger->node;

    if (incident->state != INCIDENT_OPEN && !incident->holding)
        return;

    const struct gpu *gpu = ledger_gpu_of(ledger, incident);

    if (gpu && incident->state == INCIDENT_OPEN)
        gpu_identity_merge(&incident->gpu, &gpu->id);
    if (incident->state == INCIDENT_OPEN && !incident->fires) {
        tend_quiet(ledger, incident, assessment, elapsed_ms);
    } else if (incident->holding && !incident->fires &&
               clearing_can_observe(incident, gpu, node, ledger->policy, assessment)) {
        incident->holding = false;
        store(ledger, incident);
    }
    if (incident->state == INCIDENT_OPEN &&
        llabs(node->now.wall_ms - incident->stored_wall_ms) >= REFRESH_MS)
        store(ledger, incident);
}

/* The oldest of the mildest goes first, and never the newest, lest its number be reused. */
static void forget_surplus(struct ledger *ledger)
{
    struct incident *victim = NULL;
    size_t closed = 0;

    FOR_EACH_OF(incident, ledger->incidents, ledger->count) {
        if (incident->state == INCIDENT_OPEN || incident->holding ||
            incident->number == ledger->last_number)
            continue;
        closed++;
        if (!victim || incident->finding.severity < victim->finding.severity)
            victim = incident;
    }
    if (!victim || closed <= CLOSED_INCIDENTS_MAX)
        return;
    documents_put(ledger->documents, COLLECTION, incident_name(victim->number).text, NULL);
    snapshot_forget(ledger->documents, victim->number);
    finding_free(&victim->finding);
    memmove(victim, victim + 1,
            (--ledger->count - (size_t)(victim - ledger->incidents)) * sizeof(*victim));
}

void ledger_update(struct ledger *ledger, struct assessment *assessment)
{
    const int64_t now_ms = ledger->node->now.steady_ms;
    const int64_t elapsed_ms = ledger->updated_ms ? now_ms - ledger->updated_ms : 0;

    ledger->updated_ms = now_ms;
    FOR_EACH_OF(incident, ledger->incidents, ledger->count)
        incident->fires = false;
    FOR_EACH_OF(finding, assessment->findings, assessment->finding_count)
        follow_finding(ledger, finding);
    FOR_EACH_OF(incident, ledger->incidents, ledger->count)
        tend(ledger, incident, assessment, elapsed_ms);
    forget_surplus(ledger);
}

static int by_number(const void *a, const void *b)
{
    int64_t first = ((const struct incident *)a)->number,
            second = ((const struct incident *)b)->number;
    return (first > second) - (first < second);
}

int ledger_load(struct ledger *ledger, struct error *err)
{
    AUTO_JSON json_t *all = NULL;
    const char *key;
    json_t *stored;

    int r = documents_load(ledger->documents, COLLECTION, &all, err);
    if (r < 0)
        return r;
    json_object_foreach(all, key, stored) {
        struct incident *incident = APPEND(ledger->incidents, ledger->count);
        *incident = incident_from_json(stored);
        ledger->last_number = MAX(ledger->last_number, incident->number);
    }
    if (ledger->count > 0)
        qsort(ledger->incidents, ledger->count, sizeof(*ledger->incidents), by_number);
    return 0;
}

void ledger_free(struct ledger *ledger)
{
    FOR_EACH_OF(incident, ledger->incidents, ledger->count)
        finding_free(&incident->finding);
    free(TAKE(ledger->incidents));
    ledger->count = 0;
}
