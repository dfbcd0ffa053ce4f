#include "report/slow_text.h"

#include "base/clock.h"

static void add_lines(struct page *page, const json_t *lines, const char *key)
{
    const json_t *line;
    size_t i;

    json_array_foreach(lines, i, line)
        page_field(page, json_get_text(line, "label"), json_get_text(line, key));
}

static void add_ruled_out(struct page *page, const json_t *subjects)
{
    AUTO_BUFFER struct buffer text = {0};
    const json_t *subject;
    size_t i;

    json_array_foreach(subjects, i, subject) {
        buffer_separate(&text, ", ");
        buffer_add(&text, json_string_value(subject) ?: "");
    }
    page_field(page, "Ruled out", buffer_text(&text));
}

/* "a, b (one reason); c (another)" */
static void add_unseen(struct page *page, const json_t *unseen)
{
    AUTO_BUFFER struct buffer text = {0};
    const json_t *item;
    size_t i;

    json_array_foreach(unseen, i, item) {
        const char *why = json_get_text(item, "why");
        const json_t *next = json_array_get(unseen, i + 1);

        buffer_add(&text, json_get_text(item, "what"));
        if (text_equal(why, json_get_text(next, "why")))
            buffer_add(&text, ", ");
        else
            buffer_printf(&text, " (%s)%s", why, next ? "; " : "");
    }
    page_field(page, "Not seen", buffer_text(&text));
}

static void add_basis(struct page *page, const json_t *answer)
{
    AUTO_BUFFER struct buffer text = {0};
    int64_t span_ms = json_get_integer(answer, "span_seconds") * SECOND_MS;
    int64_t searched_ms = json_get_integer(answer, "searched_seconds") * SECOND_MS;

    buffer_add(&text, span_ms > 0 ? duration_text(span_ms).text : "a moment");
    if (*json_get_text(answer, "subject"))
        buffer_printf(&text, " of %s", json_get_text(answer, "subject"));
    if (*json_get_text(answer, "node"))
        buffer_printf(&text, " on %s", json_get_text(answer, "node"));
    if (*json_get_text(answer, "time"))
        buffer_printf(&text, ", up to %s", json_get_text(answer, "time"));
    if (searched_ms > span_ms + MINUTE_MS)
        buffer_printf(&text, "; %.0f%% of the %s searched show a cause on the node",
                      100 * json_number_value(json_object_get(answer, "of_node_ratio")),
                      duration_text(searched_ms).text);
    if (*json_get_text(answer, "incomplete"))
        buffer_printf(&text, "; %s", json_get_text(answer, "incomplete"));
    page_field(page, "Based on", buffer_text(&text));
}

void report_slow_text(struct page *page, const json_t *answer)
{
    page_wrap(page, json_is_true(json_object_get(answer, "of_node")) ? TONE_WARNING : TONE_STRONG,
              0, json_get_text(answer, "summary"));
    add_lines(page, json_object_get(answer, "causes"), "figures");
    add_lines(page, json_object_get(answer, "notes"), "text");
    add_ruled_out(page, json_object_get(answer, "ruled_out"));
    add_unseen(page, json_object_get(answer, "unseen"));
    add_basis(page, answer);
    page_field(page, "Next", json_get_text(answer, "next"));
}
