/* listeners.h - the two sockets that the agent serves. Each function returns a descriptor. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* HOST:PORT or [HOST]:PORT. An empty host is every interface, and port 0 any free one.
 * Any other text gives -EDESTADDRREQ. `flag` is for messages. */
MUST_CHECK int listen_tcp(const char *flag, const char *address, struct error *err);

/* Anyone may connect. A socket left by a dead agent is replaced; a live one's is not. */
MUST_CHECK int listen_unix(const char *path, struct error *err);

/* The HOST:PORT that a TCP listener really has. */
struct phrase listener_address(int fd);
bool listener_is_loopback(int fd);
