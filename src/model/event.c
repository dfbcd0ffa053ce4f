#include "model/event.h"

void event_log_free(struct event_log *log)
{
    free(log->tallies);
    *log = (struct event_log){0};
}
