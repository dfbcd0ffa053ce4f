#include "agent/scout.h"

#include "agent/agent.h"
#include "agent/http.h"
#include "base/memory.h"
#include "judge/audit/audit.h"
#include "report/topology.h"
#include "source/host/layout.h"
#include "watch/report.h"
#include "watch/request.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#define STOP_WAIT_SECONDS 1

struct scout {
    struct agent *agent;
    struct evhttp_request *request;
    void (*answer)(struct scout *scout); /* and free it */
    struct scout **slot;
    pthread_t thread;
    struct event *done;

    /* The thread's own, until it is joined. */
    struct dossier dossier;
    int root_fd, done_fd;
};

static void scout_free(struct scout *scout)
{
    if (scout->done)
        event_free(scout->done);
    if (scout->done_fd >= 0)
        (void)close(scout->done_fd);
    dossier_free(&scout->dossier);
    free(scout);
}

static void reply(struct scout *scout, json_t *document)
{
    http_reply_json(scout->request, HTTP_OK, document);
    json_decref(document);
    scout_free(scout);
}

static void *read_host(void *context)
{
    struct scout *scout = context;
    sigset_t all;

    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, NULL);
    host_read_layout(scout->root_fd, &scout->dossier);
    (void)eventfd_write(scout->done_fd, 1);
    return NULL;
}

static void on_done(evutil_socket_t fd, short what, void *context)
{
    struct scout *scout = context;

    (void)pthread_join(scout->thread, NULL);
    *scout->slot = NULL;
    scout->answer(scout);
}

static int start_thread(struct scout *scout, struct error *err)
{
    const struct watch *watch = scout->agent->watch;

    if (scout->done_fd < 0)
        return error_set(err, -EMFILE, "the agent is out of file descriptors");
    int r = dossier_from_report(watch_report(watch, REPORT_FULL), &scout->dossier, err);
    if (r < 0)
        return r;
    if ((r = pthread_create(&scout->thread, NULL, read_host, scout)) != 0)
        return error_set(err, -r, "the agent cannot start a thread: %s", strerror(r));
    scout->done = event_new(scout->agent->base, scout->done_fd, EV_READ, on_done, scout);
    (void)event_add(scout->done, NULL);
    *scout->slot = scout;
    return 0;
}

static struct scout **free_slot(struct agent *agent)
{
    FOR_EACH(slot, agent->scouts)
        if (!*slot)
            return slot;
    return NULL;
}

static void begin(struct agent *agent, struct evhttp_request *request,
                  void (*answer)(struct scout *scout))
{
    struct scout **slot = free_slot(agent);
    struct error err;

    if (!slot) {
        http_refuse(request, HTTP_SERVUNAVAIL,
                    "%d earlier requests still wait for sysfs; try again", SCOUTS_MAX);
        return;
    }

    struct scout *scout = NEW(struct scout);
    *scout = (struct scout){agent,
                            request,
                            answer,
                            slot,
                            .root_fd = agent->setup->root_fd,
                            .done_fd = eventfd(0, EFD_CLOEXEC)};
    if (start_thread(scout, &err) < 0) {
        http_refuse(request, HTTP_SERVUNAVAIL, "%s", err.message);
        scout_free(scout);
    }
}

static void answer_topology(struct scout *scout)
{
    reply(scout, topology_json(&scout->dossier));
}

static void audit_with_settings(void *context, int result, json_t *held)
{
    struct scout *scout = context;

    reply(scout, audit_run(&(struct audit){
                     .dossier = &scout->dossier,
                     .policy = &scout->agent->watch->config.policy,
                     .settings = result < 0 ? NULL : held,
                     .settings_error = json_get_text(held, "error"),
                 }));
}

static void answer_audit(struct scout *scout)
{
    if (scout->dossier.node.driver.state != DRIVER_UP)
        audit_with_settings(scout, -ENODEV, NULL);
    else
        request_start(request_find_route("/api/v1/settings"),
                      &(struct request){scout->agent->watch, json_object(),
                                        caller_of(geteuid(), 0, false), audit_with_settings, scout,
                                        -1});
}

void scout_serve_topology(struct agent *agent, struct evhttp_request *request)
{
    begin(agent, request, answer_topology);
}

void scout_serve_audit(struct agent *agent, struct evhttp_request *request)
{
    begin(agent, request, answer_audit);
}

/* A thread that is stuck in the kernel keeps its memory, for the moment that the process lasts. */
void scout_stop_all(struct agent *agent)
{
    const struct timespec deadline = {.tv_sec = time(NULL) + 1 + STOP_WAIT_SECONDS};

    FOR_EACH(slot, agent->scouts) {
        struct scout *scout = TAKE(*slot);

        if (!scout)
            continue;
        http_refuse(scout->request, HTTP_SERVUNAVAIL, "the agent is stopping");
        event_free(TAKE(scout->done));
        if (pthread_timedjoin_np(scout->thread, NULL, &deadline) == 0)
            scout_free(scout);
    }
}
