/* unit.h - a systemd service as its files describe it. Asking systemd could block. */
#pragma once

#include "model/node.h"

/* `name` is a unit's full name. Returns whether it starts at boot. */
enum answer unit_read(int root, const char *name, struct unit *ret_unit);
