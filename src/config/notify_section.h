/* notify_section.h - the [notify NAME] sections of the config file: who is told of incidents. */
#pragma once

#include "config/ini_file.h"
#include "model/finding.h"

#define ROUTES_MAX 8
#define ROUTE_TIMEOUT_MAX_MS (4 * MINUTE_MS)
#define CONFIG_TEXT_MAX 512

enum route_format {
    FORMAT_JSON,
    FORMAT_SLACK,
    FORMAT_ALERTMANAGER,
    FORMAT_COMMAND,
    FORMAT_KUBERNETES, /* the events of [kubernetes] */
};

/* Texts are "" where unset. `url` may be a secret: only the courier uses it, and none shows it. */
struct notify_route {
    char name[DELIVERY_NAME_MAX];
    enum route_format format;
    enum severity least;
    int64_t timeout_ms;
    char url[CONFIG_TEXT_MAX], url_file[CONFIG_TEXT_MAX];
    char token_file[CONFIG_TEXT_MAX], ca_file[CONFIG_TEXT_MAX];
    char command[CONFIG_TEXT_MAX], user[CONFIG_TEXT_MAX];
    char origin[CONFIG_TEXT_MAX];
};

struct notify_routes {
    struct notify_route items[ROUTES_MAX + 1]; /* and one for Kubernetes */
    size_t count;
};

MUST_CHECK int notify_section_read(struct notify_routes *routes, const struct ini_entry *entry,
                                   struct error *err);

/* Once all is read: each route must lead to exactly one place. */
MUST_CHECK int notify_sections_finish(struct notify_routes *routes, struct error *err);

void notify_routes_add_kubernetes(struct notify_routes *routes);

/* The error lists the routes that there are. */
MUST_CHECK int notify_routes_find(const struct notify_routes *routes, const char *name,
                                  const struct notify_route **ret_route, struct error *err);
