/* scout.h - the agent's answers about wiring and setup. Reading a NIC's state in sysfs asks its
 * firmware, which can hang, so each answer is read by a short-lived thread. */
#pragma once

#include <event2/http.h>

#define SCOUTS_MAX 4

struct agent;

void scout_serve_topology(struct agent *agent, struct evhttp_request *request);
void scout_serve_audit(struct agent *agent, struct evhttp_request *request);

/* Refuse the requests that still wait for sysfs. */
void scout_stop_all(struct agent *agent);
