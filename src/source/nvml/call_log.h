/* call_log.h - write down every call into the library, for `gpukeel selftest --record`.
 *
 * The log has a line of JSON before each call and another after it, so it shows a call that never
 * came back. It holds real names: cli/record replaces them. A library without a log runs none of
 * this code. */
#pragma once

#include "source/nvml/library.h"

/* From now on, log the calls into this loaded library to `fd`, after a line that says which GPUs
 * are to be avoided and which functions are missing. For one library in a process. */
void nv_call_log_start(struct nv_library *library, const struct nv_subject *avoid,
                       size_t avoid_count, int fd);
