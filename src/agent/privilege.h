/* privilege.h - who the agent becomes. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct account {
    uid_t uid;
    gid_t gid;
};

/* That user if we are root and it exists; otherwise ourselves. */
struct account privilege_choose_account(const char *user);

/* Create the state directory, and hand it and its files over to the account. */
MUST_CHECK int privilege_prepare_directory(const char *path, const struct account *account,
                                           struct error *err);

/* Become the account, and give up every capability for good, even as root. */
MUST_CHECK int privilege_drop(const struct account *account, struct error *err);
