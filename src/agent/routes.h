/* routes.h - what the agent serves, and to whom. Only settings are read from the GPUs afresh. */
#pragma once

#include "agent/http.h"

/* An http_handler whose context is the agent. */
void routes_serve(struct evhttp_request *request, enum reach reach, void *context);
