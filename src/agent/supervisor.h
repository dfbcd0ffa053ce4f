/* supervisor.h - readiness and signs of life for systemd, as sd_notify(3) describes them. */
#pragma once

#include <event2/event.h>

struct supervisor;

/* Say that we are ready, and from then on that the loop runs. NULL if nobody is listening. */
struct supervisor *supervisor_new(struct event_base *base);
void supervisor_free(struct supervisor *supervisor);
