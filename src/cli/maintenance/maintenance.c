#include "cli/maintenance/maintenance.h"

#include "base/log.h"
#include "cli/ask.h"
#include "cli/foreground.h"
#include "cli/maintenance/survey.h"
#include "cli/maintenance/verify.h"
#include "model/persistence.h"
#include "source/host/host.h"

#define BEGIN_ROUTE "/api/v1/releases/begin"
#define POLL_US 50000

void maintenance_free(struct maintenance *maintenance)
{
    json_decref(TAKE(maintenance->account));
}

static bool systemctl(char *verb)
{
    return foreground_run(NULL, (char *[]){"systemctl", verb, PERSISTENCE_DAEMON, NULL}) == 0;
}

static int ask_to_end(const struct maintenance *maintenance, bool dry_run, json_t **ret_reply,
                      struct error *err)
{
    const char *id = json_get_text(maintenance->account, "id");
    AUTO_JSON json_t *body =
        json_pack("{so so sb}", "id", json_text(id), "gpus",
                  json_text(*id ? NULL : maintenance->gpus), "dry_run", dry_run);

    /* If the agent has been stopped meanwhile, it must not find the release when it starts. */
    return ask(maintenance->places, "/api/v1/releases/end", body, ret_reply, err);
}

static int wait_until_let_go(const struct maintenance *maintenance, struct error *err)
{
    const int64_t deadline_ms = clock_steady_ms() + maintenance->timeout_ms;
    const char *id = json_get_text(maintenance->account, "id");

    for (bool told = false;; (void)usleep(POLL_US)) {
        AUTO_JSON json_t *state = NULL;
        int r = ask_agent(maintenance->places, "/api/v1/releases", NULL, &state, err);
        if (r < 0 || json_get_flag(state, "let_go"))
            return r;

        const char *call = json_get_text(state, "stuck_in");
        if (!json_object_get(json_object_get(state, "releases"), id))
            return error_set(err, -ETIME, "the release ended before gpukeel had let go");
        if (clock_steady_ms() >= deadline_ms && *call)
            return error_set(err, -EBUSY,
                             "a probe of gpukeel's is stuck in %s and holds the GPUs until that "
                             "call returns; if it never does, only a reboot frees them",
                             call);
        if (clock_steady_ms() >= deadline_ms)
            return error_set(err, -EBUSY,
                             "gpukeel's probe is still inside the driver after %s; try again, or "
                             "give a longer --timeout",
                             duration_text(maintenance->timeout_ms).text);
        if (*call && !TAKE_AS(told, true))
            log_line("a probe is stuck in %s; waiting up to %s for it", call,
                     duration_text(deadline_ms - clock_steady_ms()).text);
    }
}

/* The account starts as the agent's release, or with no agent as the GPUs on the bus. */
static int open_account(struct maintenance *maintenance, struct survey *survey, struct error *err)
{
    const bool daemon_runs = survey->node.host.persistenced.service.running != ANSWER_NO;
    AUTO_JSON json_t *body =
        json_pack("{so sI sb sb}", "gpus", json_text(maintenance->gpus), "duration_ms",
                  (json_int_t)maintenance->duration_ms, "stop_persistenced",
                  maintenance->stop_persistenced, "persistenced_runs", daemon_runs);
    json_t *gpus;

    int r = ask_agent(maintenance->places, BEGIN_ROUTE, body, &maintenance->account, err);
    if (r == 0) {
        json_put(maintenance->account, "agent", json_true());
        return wait_until_let_go(maintenance, err);
    }
    if (!ask_found_no_agent(r))
        return r;

    /* The store remembers for `--end` that the daemon has to be started again. */
    if (maintenance->stop_persistenced)
        r = ask(maintenance->places, BEGIN_ROUTE, body, &maintenance->account, err);
    else if ((r = survey_gpus(survey, maintenance->gpus, NULL, &gpus, err)) == 0)
        maintenance->account = json_pack("{sn so}", "id", "gpus", gpus);
    if (r == 0)
        json_put(maintenance->account, "agent", json_false());
    return r;
}

static void abandon(struct maintenance *maintenance)
{
    AUTO_JSON json_t *reply = NULL;
    struct error err;

    if (*json_get_text(maintenance->account, "id") &&
        ask_to_end(maintenance, false, &reply, &err) < 0)
        log_line("the release stays until it expires: %s", err.message);
}

int maintenance_begin(struct maintenance *maintenance, struct error *err)
{
    AUTO_SURVEY struct survey survey = SURVEY_EMPTY;

    int r = survey_open(&survey, maintenance->places, err);
    if (r < 0)
        return r;
    maintenance->on_grace = host_is_grace(survey.root_fd);
    if (maintenance->stop_persistenced && maintenance->on_grace)
        return error_set(err, -EPERM, "%s", PERSISTENCE_NEEDED_ON_GRACE);

    r = open_account(maintenance, &survey, err);
    if (r == 0 && json_get_flag(maintenance->account, "stops_persistenced") && !systemctl("stop"))
        r = error_set(err, -EIO, "`systemctl stop " PERSISTENCE_DAEMON "` failed");
    if (r < 0) {
        abandon(maintenance);
        return error_wrap(err, r, "nothing was released");
    }
    survey_holders(&survey, maintenance->account);
    return 0;
}

const char *maintenance_daemon_obstacle(const struct maintenance *maintenance)
{
    return account_has_holder(maintenance->account, PERSISTENCE_DAEMON) && !maintenance->on_grace
               ? "; if " PERSISTENCE_DAEMON " was in its way, add --stop-persistenced"
               : "";
}

int maintenance_survey(struct maintenance *maintenance, struct error *err)
{
    AUTO_SURVEY struct survey survey = SURVEY_EMPTY;
    AUTO_JSON json_t *report = NULL;
    json_t *gpus;

    /* The agent only helps: it knows each GPU's device file and persistence mode. */
    (void)!ask_agent(maintenance->places, "/api/v1/report", NULL, &report, err);
    int r = survey_open(&survey, maintenance->places, err);
    if (r < 0 || (r = survey_gpus(&survey, maintenance->gpus, report, &gpus, err)) < 0)
        return r;
    maintenance->account = json_pack("{so}", "gpus", gpus);
    survey_holders(&survey, maintenance->account);
    return 0;
}

/* This comes before the release ends, or the agent would find persistence off and set it the legacy
 * way. It is left to the last of the releases that want the daemon stopped. */
static bool restore_daemon(const struct maintenance *maintenance, json_t *account)
{
    bool start = json_get_flag(account, "stops_persistenced");
    AUTO_JSON json_t *preview = NULL;
    struct error ignored;

    if (ask_to_end(maintenance, true, &preview, &ignored) == 0 && json_get_flag(preview, "ended"))
        start = json_get_flag(preview, "start_persistenced");
    if (!start)
        return true;
    const bool started = systemctl("start");
    json_put(account, "persistenced_started", json_boolean(started));
    return started;
}

/* A release that has expired meanwhile keeps its list of GPUs, so that they are still verified. */
static int end_release(struct maintenance *maintenance, struct error *err)
{
    json_t *account = maintenance->account;
    const bool daemon_restored = restore_daemon(maintenance, account);
    AUTO_JSON json_t *reply = NULL;

    int r = ask_to_end(maintenance, false, &reply, err);
    if (r < 0)
        return error_wrap(err, r, "ending the release");
    json_put(account, "ended", json_boolean(json_get_flag(reply, "ended")));
    if (json_get_flag(reply, "ended"))
        (void)json_object_set(account, "gpus", json_object_get(reply, "gpus"));
    return daemon_restored ? OUTCOME_DONE : OUTCOME_PARTLY_DONE;
}

int maintenance_end(struct maintenance *maintenance, struct error *err)
{
    const bool began = maintenance->account;

    if (!began)
        maintenance->account = json_object();
    json_t *account = maintenance->account;
    int ended =
        json_is_null(json_object_get(account, "id")) ? OUTCOME_DONE : end_release(maintenance, err);
    if (ended < 0 || (!began && json_array_size(json_object_get(account, "gpus")) == 0))
        return ended;

    if (json_is_false(json_object_get(account, "persistence_restored")))
        ended = OUTCOME_PARTLY_DONE;

    int verified = verify_return(maintenance->places, maintenance->timeout_ms, account, err);
    return verified < 0 ? verified : MAX(ended, verified);
}
