#include "agent/errand.h"

#include "agent/agent.h"
#include "agent/http.h"
#include "base/memory.h"
#include "judge/audit.h"
#include "report/json.h"
#include "report/topology.h"
#include "source/host/layout.h"
#include "watch/request.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#define STOP_WAIT_SECONDS 1

struct errand {
    struct agent *agent;
    struct evhttp_request *request;
    void (*answer)(struct errand *errand); /* and free it */
    struct errand **slot;
    pthread_t thread;
    struct event *done;

    /* The thread's own, until it is joined. */
    struct dossier dossier;
    int root_fd, done_fd;
};

static void errand_free(struct errand *errand)
{
    if (errand->done)
        event_free(errand->done);
    if (errand->done_fd >= 0)
        (void)close(errand->done_fd);
    dossier_free(&errand->dossier);
    free(errand);
}

static void reply(struct errand *errand, json_t *document)
{
    http_reply_json(errand->request, HTTP_OK, document);
    json_decref(document);
    errand_free(errand);
}

static void *read_host(void *context)
{
    struct errand *errand = context;
    sigset_t all;

    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, NULL);
    host_read_layout(errand->root_fd, &errand->dossier);
    (void)eventfd_write(errand->done_fd, 1);
    return NULL;
}

static void on_done(evutil_socket_t fd, short what, void *context)
{
    struct errand *errand = context;

    (void)pthread_join(errand->thread, NULL);
    *errand->slot = NULL;
    errand->answer(errand);
}

static int start_thread(struct errand *errand, struct error *err)
{
    const struct watch *watch = errand->agent->watch;

    if (errand->done_fd < 0)
        return error_set(err, -EMFILE, "the agent is out of file descriptors");
    int r = dossier_from_report(report_json(&watch->node, &watch->assessment, REPORT_FULL),
                                &errand->dossier, err);
    if (r < 0)
        return r;
    if ((r = pthread_create(&errand->thread, NULL, read_host, errand)) != 0)
        return error_set(err, -r, "the agent cannot start a thread: %s", strerror(r));
    errand->done = event_new(errand->agent->base, errand->done_fd, EV_READ, on_done, errand);
    (void)event_add(errand->done, NULL);
    *errand->slot = errand;
    return 0;
}

static struct errand **free_slot(struct agent *agent)
{
    FOR_EACH(slot, agent->errands)
        if (!*slot)
            return slot;
    return NULL;
}

static void begin(struct agent *agent, struct evhttp_request *request,
                  void (*answer)(struct errand *errand))
{
    struct errand **slot = free_slot(agent);
    struct error err;

    if (!slot) {
        http_refuse(request, HTTP_SERVUNAVAIL,
                    "%d earlier requests still wait for sysfs; try again", ERRANDS_MAX);
        return;
    }

    struct errand *errand = NEW(struct errand);
    *errand = (struct errand){agent,
                              request,
                              answer,
                              slot,
                              .root_fd = agent->setup->root_fd,
                              .done_fd = eventfd(0, EFD_CLOEXEC)};
    if (start_thread(errand, &err) < 0) {
        http_refuse(request, HTTP_SERVUNAVAIL, "%s", err.message);
        errand_free(errand);
    }
}

static void answer_topology(struct errand *errand)
{
    reply(errand, topology_json(&errand->dossier));
}

static void audit_with_settings(void *context, int result, json_t *held)
{
    struct errand *errand = context;

    reply(errand, audit_run(&(struct audit){
                      .dossier = &errand->dossier,
                      .policy = &errand->agent->watch->config.policy,
                      .settings = result < 0 ? NULL : held,
                      .settings_error = json_get_text(held, "error"),
                  }));
}

static void answer_audit(struct errand *errand)
{
    if (errand->dossier.node.driver.state != DRIVER_UP)
        audit_with_settings(errand, -ENODEV, NULL);
    else
        request_start(request_find_route("/api/v1/settings"),
                      &(struct request){errand->agent->watch, json_object(),
                                        caller_of(geteuid(), 0, false), audit_with_settings, errand,
                                        -1});
}

void errand_serve_topology(struct agent *agent, struct evhttp_request *request)
{
    begin(agent, request, answer_topology);
}

void errand_serve_audit(struct agent *agent, struct evhttp_request *request)
{
    begin(agent, request, answer_audit);
}

/* A thread that is stuck in the kernel keeps its memory, for the moment that the process lasts. */
void errand_stop_all(struct agent *agent)
{
    const struct timespec deadline = {.tv_sec = time(NULL) + 1 + STOP_WAIT_SECONDS};

    FOR_EACH(slot, agent->errands) {
        struct errand *errand = TAKE(*slot);

        if (!errand)
            continue;
        http_refuse(errand->request, HTTP_SERVUNAVAIL, "the agent is stopping");
        event_free(TAKE(errand->done));
        if (pthread_timedjoin_np(errand->thread, NULL, &deadline) == 0)
            errand_free(errand);
    }
}
