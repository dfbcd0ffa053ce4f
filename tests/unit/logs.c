#include "logs.h"

#include "unit.h"

#include "source/klog/intake.h"
#include "source/klog/text.h"

void logs_read_saved(struct node *node, const char *text, bool skim)
{
    struct klog_text *reader = klog_text_new(node);

    while (*text) {
        const char *end = strchrnul(text, '\f');

        while ((text = skim ? klog_text_next_candidate(text, end) : text) < end) {
            size_t length = strcspn(text, "\n\f");

            klog_text_line(reader, text, length);
            text += length + (text[length] == '\n');
        }
        klog_text_next_file(reader);
        text += *text == '\f';
    }
    klog_text_finish(reader);
    klog_text_free(reader);
}

void logs_say(struct node *node, const char *format, ...)
{
    struct intake intake = {0};
    char text[4096], *rest = text;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    for (const char *message; (message = strsep(&rest, "\n"));) {
        struct log_line line;

        wrapper_peel(message, &line);
        line.time.wall_ms = node->now.wall_ms;
        line.time.timeline_ms = node->now.steady_ms;
        line.record = (int64_t)node->events.order + 1;
        intake_line(&intake, node, &line);
    }
    intake_flush(&intake, node);
}

uint64_t logs_total(const struct node *node, enum event_kind kind, int code)
{
    uint64_t count = 0;

    FOR_EACH_OF(total, node->events.totals, node->events.total_count)
        count += total->kind == kind && total->code == code ? total->count : 0;
    return count;
}
