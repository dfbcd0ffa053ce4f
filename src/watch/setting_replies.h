/* setting_replies.h - the JSON that answers a change; docs/settings.md describes it. */
#pragma once

#include "watch/change.h"

json_t *change_reply(const struct change *change);
