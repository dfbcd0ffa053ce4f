/* privilege.h - what the agent is given before it loses its privileges. */
#pragma once

#include "base/account.h"

/* Create the state directory, and hand it and its files over to the account. */
MUST_CHECK int privilege_prepare_directory(const char *path, const struct account *account,
                                           struct error *err);
