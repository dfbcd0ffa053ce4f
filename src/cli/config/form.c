#include "cli/config/form.h"

#include "base/log.h"
#include "model/selection.h"

void form_offer(struct form *form, struct flag flag)
{
    form->flags[form->flag_count++] = flag;
}

void form_put_text(json_t *body, const char *key, const char *text)
{
    if (text)
        json_put(body, key, *text ? json_text(text) : json_string(""));
}

json_t *form_parse(struct form *form, char **argv)
{
    json_t *body = json_object();
    struct error err;

    form_offer(form, (struct flag){"gpus", "LIST", GPUS_HELP " (all)", &form->gpus});
    form_offer(form, (struct flag){"group", "NAME", "the GPUs of this group", &form->group});
    command_parse(form->command, argv, form->flags, &form->invocation);
    if (form->gpus && selection_check(form->gpus, &err) < 0)
        command_misused(form->command, "--gpus: %s", err.message);
    form_put_text(body, "gpus", form->gpus);
    form_put_text(body, "group", form->group);
    json_put(body, "dry_run", json_boolean(form->dry_run));
    json_put(body, "force", json_boolean(form->force));
    return body;
}

void form_print(const struct form *form, const json_t *reply, layout_fn *report, FILE *out)
{
    struct page page = page_for(out);

    if (form->invocation.json) {
        (void)json_dumpf(reply, out, JSON_INDENT(2) | JSON_STYLE);
        (void)fputc('\n', out);
    } else {
        report(&page, reply);
    }
    page_print(&page, out);
}

int form_not_done(const struct form *form, const struct error *err)
{
    AUTO_JSON json_t *reply =
        json_pack("{ss so}", "outcome", "not done", "error", json_text(err->message));

    log_line("%s", err->message);
    if (form->invocation.json)
        command_print_json(reply);
    return OUTCOME_NOT_DONE;
}
