/* recovery.h - the agent's part in `gpukeel recover`: whether a GPU may be reset, and what the
 * reset and the burn-in have proved. docs/recovery.md has the routes. */
#pragma once

#include "watch/request.h"

extern const struct request_route recovery_routes[];
