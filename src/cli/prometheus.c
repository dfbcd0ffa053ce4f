#include "cli/prometheus.h"

#include "wire/courier.h"

int prometheus_query(const void *context, const char *expression, json_t **ret_series,
                     struct error *err)
{
    const struct prometheus *server = context;
    AUTO_JSON json_t *order =
        json_pack("{ss ss ss ss}", "url", server->url, "token_file", server->token_file ?: "",
                  "ca_file", server->ca_file ?: "", "query", expression);
    AUTO_BUFFER struct buffer text = {0};

    int r = order ? courier_query(order, &text, err)
                  : error_set(err, -EILSEQ, "the options must be UTF-8");
    if (r < 0)
        return r;

    AUTO_JSON json_t *reply = json_loads(buffer_text(&text), 0, NULL);
    json_t *series = json_object_get(json_object_get(reply, "data"), "result");
    const char *warning = json_string_value(json_array_get(json_object_get(reply, "warnings"), 0));
    if (*json_get_text(reply, "error"))
        return error_set(err, -EREMOTEIO, "%s", json_get_text(reply, "error"));
    if (!json_is_array(series))
        return error_set(err, -EBADMSG, "that is not its API; give the URL less /api/v1/query");
    if (warning) /* Thanos leaves out a store that is down, whose nodes would go unnoticed */
        return error_set(err, -EREMOTEIO, "its answer may be partial: %s", warning);
    *ret_series = json_incref(series);
    return 0;
}
