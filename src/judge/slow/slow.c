/* Runs the checks, and puts the answer together. */
#include "judge/slow/slow.h"

#include "judge/judge.h"
#include "judge/slow/inquiry.h"

#include <math.h>

double inquiry_mean(const struct inquiry *inquiry, enum figure figure)
{
    double sum = 0, count = 0;

    FOR_EACH_WORKER(worker, inquiry)
        if (!isnan(worker->mean[figure])) {
            sum += worker->mean[figure];
            count++;
        }
    return count > 0 ? sum / count : NAN;
}

const char *inquiry_unsaved(const struct inquiry *inquiry)
{
    return json_get_flag(inquiry->question, "from_history") ? "not in history" : "not in the file";
}

const char *inquiry_lacks(const struct inquiry *inquiry, enum signal signal)
{
    enum reading_state state = inquiry->workers->gpu->readings[signal].state;

    if (state == READING_VALID)
        return "judged only under load";
    return state == READING_UNREAD && !node_is_live(inquiry->node) ? inquiry_unsaved(inquiry)
                                                                   : reading_absence(state);
}

static struct gpu_set set_of(const struct inquiry *inquiry, const struct worker *only)
{
    struct gpu_set set = {0};

    FOR_EACH_WORKER(worker, inquiry)
        if (!only || worker == only)
            gpu_set_add(&set, node_position(inquiry->node, worker->gpu));
    return set;
}

static json_t *set_text(const struct inquiry *inquiry, struct gpu_set set)
{
    AUTO_BUFFER struct buffer text = {0};

    gpu_set_describe(&set, inquiry->node, &text);
    return json_text(buffer_text(&text));
}

void inquiry_find(struct inquiry *inquiry, const struct worker *worker, const struct cause *cause,
                  const char *figures_format, ...)
{
    json_t *indices = json_array();
    char figures[512];

    TEXT_FORMAT_ARGUMENTS(figures, figures_format);
    if (json_array_size(inquiry->causes) == 0)
        inquiry->culprit = cause->culprit;
    FOR_EACH_WORKER(each, inquiry)
        if (!worker || each == worker)
            json_push(indices, json_integer(each->gpu->index));
    json_push(inquiry->causes,
              json_pack("{ss sb ss so so so ss}", "cause", cause->name, "of_node",
                        cause->culprit != CULPRIT_JOB, "verdict", cause->verdict, "gpus", indices,
                        "label", set_text(inquiry, set_of(inquiry, worker)), "figures",
                        json_text(figures), "next", cause->next));
}

void inquiry_note(struct inquiry *inquiry, const char *label, const char *format, ...)
{
    char text[512];

    TEXT_FORMAT_ARGUMENTS(text, format);
    json_push(inquiry->notes,
              json_pack("{so so}", "label",
                        *label ? json_text(label) : set_text(inquiry, set_of(inquiry, NULL)),
                        "text", json_text(text)));
}

static void run_checks(struct inquiry *inquiry, const struct check *checks)
{
    for (const struct check *check = checks; check->run; check++) {
        size_t causes_before = json_array_size(inquiry->causes);
        const char *why_not = check->run(inquiry);

        if (json_array_size(inquiry->causes) > causes_before)
            continue;
        if (!why_not)
            json_push(inquiry->ruled_out, json_string(check->subject));
        else if (*why_not)
            json_push(inquiry->unseen, json_pack("{ssss}", "what", check->subject, "why", why_not));
    }
}

/* All GPUs that have the leading cause. */
static struct gpu_set struck_by(const struct inquiry *inquiry, const json_t *lead)
{
    struct gpu_set set = {0};
    const json_t *cause, *index;
    size_t i, j;

    json_array_foreach(inquiry->causes, i, cause)
        json_array_foreach(json_object_get(cause, "gpus"), j, index)
            FOR_EACH_WORKER(worker, inquiry)
                if (worker->gpu->index == json_integer_value(index) &&
                    json_says(cause, "verdict", json_get_text(lead, "verdict")))
                    gpu_set_add(&set, node_position(inquiry->node, worker->gpu));
    return set;
}

bool slow_blames_node(const json_t *answer)
{
    return json_get_flag(answer, "of_node");
}

static json_t *headline(const struct inquiry *inquiry, const json_t *lead)
{
    static const char *const openings[] = {
        [CULPRIT_NODE] = "Likely the node, not your code",
        [CULPRIT_PLACEMENT] = "Likely the way the job sits on this node",
        [CULPRIT_JOB] = "No node cause found",
    };
    AUTO_BUFFER struct buffer text = {0};
    struct gpu_set set = struck_by(inquiry, lead);

    buffer_add(&text, openings[inquiry->culprit]);
    if (lead) {
        buffer_add(&text, ": ");
        gpu_set_describe(&set, inquiry->node, &text);
        buffer_printf(&text, " %s %s", gpu_set_count(&set) == 1 ? "is" : "are",
                      json_get_text(lead, "verdict"));
    }
    buffer_add(&text, ".");
    return json_text(buffer_text(&text));
}

static json_t *worker_to_json(const struct inquiry *inquiry, const struct worker *worker)
{
    const struct gpu *gpu = worker->gpu;
    json_t *means = json_object(), *pids = json_array();

    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (!isnan(worker->mean[figure]))
            json_put(means, figure_name(figure).text,
                     json_figure(round(worker->mean[figure] * 1000) / 1000));
    FOR_EACH_OF(process, gpu->processes, gpu->process_count)
        if (process->verified && inquiry_covers(inquiry, process))
            json_push(pids, json_integer(process->pid));
    return json_pack("{si so so so}", "index", gpu->index, "pci",
                     json_text(pci_text(gpu->id.pci).text), "pids", pids, "means", means);
}

static json_t *conclude(const struct inquiry *inquiry, int64_t span_ms)
{
    const json_t *lead = json_array_get(inquiry->causes, 0);
    json_t *answer = json_pack("{si}", "schema", 1), *gpus = json_array();

    FOR_EACH_WORKER(worker, inquiry)
        json_push(gpus, worker_to_json(inquiry, worker));
    json_put(answer, "node", json_text(inquiry->node->name));
    json_put(answer, "subject", json_text(inquiry_subject(inquiry).text));
    json_put(answer, "time", json_time(inquiry->node->now.wall_ms));
    json_put(answer, "span_seconds", json_integer(span_ms / SECOND_MS));
    json_put(answer, "cause", json_text(lead ? json_get_text(lead, "cause") : "none"));
    json_put(answer, "of_node", json_boolean(slow_blames_node(lead)));
    json_put(answer, "summary", headline(inquiry, lead));
    json_put(answer, "next",
             json_text(lead ? json_get_text(lead, "next")
                            : "Profile the program, and ask the same on the job's other nodes."));
    json_put(answer, "causes", inquiry->causes);
    json_put(answer, "notes", inquiry->notes);
    json_put(answer, "ruled_out", inquiry->ruled_out);
    json_put(answer, "unseen", inquiry->unseen);
    json_put(answer, "gpus", gpus);
    return answer;
}

int slow_explain(const struct node *node, const struct policy *policy, const json_t *question,
                 json_t **ret_answer, struct error *err)
{
    struct inquiry inquiry = {node, policy, question, .culprit = CULPRIT_JOB};

    int r = inquiry_find_workers(&inquiry, err);
    if (r < 0)
        return r;

    int64_t span_ms = recent_span_ms(&inquiry.workers->recent, node->now.steady_ms);
    inquiry.span = span_ms < SECOND_MS ? (struct phrase){"sample"} : duration_text(span_ms);
    inquiry.causes = json_array();
    inquiry.notes = json_array();
    inquiry.ruled_out = json_array();
    inquiry.unseen = json_array();
    judge_node(node, policy, &inquiry.assessment);
    run_checks(&inquiry, node_checks);
    run_checks(&inquiry, work_checks);

    *ret_answer = conclude(&inquiry, span_ms);
    assessment_free(&inquiry.assessment);
    free(inquiry.workers);
    return 0;
}
