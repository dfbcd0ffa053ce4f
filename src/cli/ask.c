#include "cli/ask.h"

#include "base/log.h"
#include "watch/look.h"
#include "wire/control.h"

#define AGENT_TIMEOUT_MS 5000

bool ask_found_no_agent(int result)
{
    return result == -ENOENT || result == -ECONNREFUSED || result == -ENOTDIR;
}

int ask_agent(const struct places *places, const char *route, const json_t *body,
              json_t **ret_reply, struct error *err)
{
    if (places->default_socket && !text_equal(places->socket, SYSTEM_SOCKET)) {
        int r = control_request(SYSTEM_SOCKET, route, body, AGENT_TIMEOUT_MS, ret_reply, err);
        if (!ask_found_no_agent(r))
            return r;
    }
    return control_request(places->socket, route, body, AGENT_TIMEOUT_MS, ret_reply, err);
}

static int look_directly(const struct places *places, enum report_detail detail, int64_t timeout_ms,
                         json_t **ret_report, struct error *err)
{
    struct config config;

    int r = watch_load_config(places->config, &config, err);
    if (r < 0)
        return r;

    AUTO_WATCH struct watch *watch = watch_new(&config, ORIGIN_ONE_LOOK);
    r = watch_look(watch, places, timeout_ms, err);
    if (r == 0)
        *ret_report = report_json(&watch->node, &watch->assessment, detail);
    return r;
}

int ask_report(const struct places *places, enum report_detail detail, int64_t timeout_ms,
               json_t **ret_report, struct error *err)
{
    int r = ask_agent(places, detail == REPORT_BRIEF ? "/api/v1/report?brief" : "/api/v1/report",
                      NULL, ret_report, err);
    if (r == 0)
        return 0;
    if (!ask_found_no_agent(r))
        log_line("%s; reading the GPUs directly", err->message);
    return look_directly(places, detail, timeout_ms, ret_report, err);
}
