/* dispatch.h - all that the agent tells and asks the outside world, always through couriers. */
#pragma once

#include "config/places.h"
#include "watch/privileges.h"
#include "watch/request.h"

#include <event2/event.h>

/* Make watch->dispatch, for the watch's present configuration. The arguments must outlive it. */
void dispatch_start(struct watch *watch, struct event_base *base, const struct places *places,
                    const struct privileges *privileges);
void dispatch_stop(struct watch *watch);

/* Look for news as soon as the loop is free, and not only at the next beat. */
void dispatch_hurry(struct watch *watch);

/* Send an invented incident by this route, and end the request with the courier's last line. */
void dispatch_test(struct request *request, const struct notify_route *route);
