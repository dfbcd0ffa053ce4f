#include "agent/http.h"

#include "base/memory.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdarg.h>
#include <strings.h>

#define HEADERS_MAX (8 * 1024)
#define BODY_MAX (64 * 1024)
#define IDLE_SECONDS 75 /* longer than the usual scrape intervals */
#define WRITE_MAX (256 * 1024)

struct http_server {
    struct evhttp *http;
    enum reach reach;
    http_handler *handler;
    void *context;
};

void http_reply(struct evhttp_request *request, int status, const char *content_type,
                const char *body, size_t length)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

    (void)evhttp_add_header(headers, "Content-Type", content_type);
    (void)evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        (void)evbuffer_add(evhttp_request_get_output_buffer(request), body, length);
    evhttp_send_reply(request, status, NULL, NULL);
}

void http_reply_json(struct evhttp_request *request, int status, const json_t *body)
{
    AUTO_FREE char *text = json_dumps(body, JSON_COMPACT | JSON_STYLE);

    http_reply(request, status, "application/json", text, text ? strlen(text) : 0);
}

void http_refuse(struct evhttp_request *request, int status, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    AUTO_JSON json_t *body = json_pack("{so}", "error", json_text(message));
    http_reply_json(request, status, body);
}

/* A web page can point a name of its own at 127.0.0.1, but it cannot hide that name. */
static bool host_is_local(struct evhttp_request *request)
{
    const char *host = evhttp_request_get_host(request);
    struct in_addr address;

    return !host || strcasecmp(host, "localhost") == 0 || host[0] == '[' ||
           inet_pton(AF_INET, host, &address) == 1;
}

static void on_request(struct evhttp_request *request, void *context)
{
    const struct http_server *server = context;
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    enum reach reach = server->reach;

    (void)bufferevent_set_max_single_write(evhttp_connection_get_bufferevent(connection),
                                           WRITE_MAX);
    if (reach == REACH_LOOPBACK && !host_is_local(request))
        reach = REACH_NETWORK;
    server->handler(request, reach, server->context);
}

struct http_server *http_server_new(struct event_base *base, int fd, enum reach reach,
                                    http_handler *handler, void *context)
{
    struct http_server *server = NEW(struct http_server);

    *server = (struct http_server){evhttp_new(base), reach, handler, context};
    evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD |
                                                 (reach == REACH_SOCKET ? EVHTTP_REQ_POST : 0));
    evhttp_set_max_headers_size(server->http, HEADERS_MAX);
    evhttp_set_max_body_size(server->http, reach == REACH_SOCKET ? BODY_MAX : 0);
    evhttp_set_timeout(server->http, IDLE_SECONDS);
    evhttp_set_gencb(server->http, on_request, server);
    (void)evhttp_accept_socket(server->http, fd);
    return server;
}

void http_server_free(struct http_server *server)
{
    if (server)
        evhttp_free(server->http);
    free(server);
}
