#include "config/notify_section.h"

#include "config/value.h"

#include <ctype.h>
#include <strings.h>

#define SECTION "notify"
#define KUBERNETES_ROUTE "kubernetes"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

const char *notify_section_name(const char *section)
{
    const size_t length = strlen(SECTION);

    if (strncasecmp(section, SECTION, length) != 0 ||
        (section[length] && !isblank((unsigned char)section[length])))
        return NULL;
    return section[length] ? section + length + strspn(section + length, " \t") : "default";
}

static struct notify_route *add_route(struct notify_routes *routes, const char *name)
{
    struct notify_route *route = &routes->items[routes->count++];

    *route = (struct notify_route){.least = SEVERITY_WARN, .timeout_ms = 10 * SECOND_MS};
    TEXT_COPY(route->name, name);
    return route;
}

void notify_routes_add_kubernetes(struct notify_routes *routes)
{
    add_route(routes, KUBERNETES_ROUTE)->format = FORMAT_KUBERNETES;
}

static int route_of(struct notify_routes *routes, const struct ini_entry *entry,
                    struct notify_route **ret_route, struct error *err)
{
    const char *name = notify_section_name(entry->section);

    FOR_EACH_OF(route, routes->items, routes->count)
        if (strcasecmp(route->name, name) == 0) {
            *ret_route = route;
            return 0;
        }
    if (strlen(name) >= DELIVERY_NAME_MAX || name[strspn(name, NAME_CHARACTERS)])
        return error_set(err, -EINVAL, "a route's name is up to %d letters, digits, - and _",
                         DELIVERY_NAME_MAX - 1);
    if (strcasecmp(name, KUBERNETES_ROUTE) == 0)
        return error_set(err, -EINVAL, "that name belongs to the events of [kubernetes]");
    if (routes->count == ROUTES_MAX)
        return error_set(err, -E2BIG, "there can be at most %d [notify] sections", ROUTES_MAX);
    *ret_route = add_route(routes, name);
    TEXT_COPY((*ret_route)->origin, entry->origin);
    return 0;
}

int notify_section_read(struct notify_routes *routes, const struct ini_entry *entry,
                        struct error *err)
{
    enum {
        URL,
        URL_FILE,
        FORMAT,
        TOKEN_FILE,
        CA_FILE,
        COMMAND,
        USER,
        SEVERITY,
        TIMEOUT
    };
    static const char *const keys[] = {"url",     "url-file", "format",   "token-file", "ca-file",
                                       "command", "user",     "severity", "timeout"};
    static const char *const formats[] = {"json", "slack", "alertmanager"};
    static const char *const severities[] = {[SEVERITY_WARN] = "warn", [SEVERITY_FAIL] = "fail"};
    struct notify_route *route;
    int key, r;

    if ((r = route_of(routes, entry, &route, err)) < 0 ||
        (r = key = value_choose("key", entry->key, keys, ARRAY_LEN(keys), err)) < 0)
        return r;

    char *const texts[ARRAY_LEN(keys)] = {
        [URL] = route->url,         [URL_FILE] = route->url_file, [TOKEN_FILE] = route->token_file,
        [CA_FILE] = route->ca_file, [COMMAND] = route->command,   [USER] = route->user};
    if (key == URL && *entry->value && !value_is_url(entry->value))
        return error_set(err, -EINVAL, "url must start with http:// or https://");
    if (text_ends_with(keys[key], "-file"))
        r = value_path(entry->value, texts[key], CONFIG_TEXT_MAX, err);
    else if (texts[key])
        r = value_text(entry->value, texts[key], CONFIG_TEXT_MAX, err);
    else if (key == TIMEOUT)
        r = value_duration(entry->value, 100, ROUTE_TIMEOUT_MAX_MS, &route->timeout_ms, err);
    else if (key == FORMAT &&
             (r = value_choose("format", entry->value, formats, ARRAY_LEN(formats), err)) >= 0)
        route->format = (enum route_format)r;
    else if (key == SEVERITY && (r = value_choose("severity", entry->value, severities,
                                                  ARRAY_LEN(severities), err)) >= 0)
        route->least = (enum severity)r;
    return MIN(r, 0);
}

static const char *flaw_of(const struct notify_route *route)
{
    if (!!*route->url + !!*route->url_file + !!*route->command != 1)
        return "takes exactly one of url, url-file and command";
    if (*route->command && (route->format != FORMAT_JSON || *route->token_file || *route->ca_file))
        return "runs a command, so format, token-file and ca-file do not apply";
    return !*route->command && *route->user ? "runs no command, so user does not apply" : NULL;
}

int notify_sections_finish(struct notify_routes *routes, struct error *err)
{
    FOR_EACH_OF(route, routes->items, routes->count) {
        if (flaw_of(route))
            return error_set(err, -EINVAL, "%s: [notify %s] %s", route->origin, route->name,
                             flaw_of(route));
        if (*route->command)
            route->format = FORMAT_COMMAND;
    }
    return 0;
}

int notify_routes_find(const struct notify_routes *routes, const char *name,
                       const struct notify_route **ret_route, struct error *err)
{
    const char *names[ARRAY_LEN(routes->items)];

    if (routes->count == 0)
        return error_set(err, -ENOENT, "the configuration has no [notify NAME] section");
    for (size_t i = 0; i < routes->count; i++)
        names[i] = routes->items[i].name;
    int found = value_choose("route", name, names, routes->count, err);
    if (found >= 0)
        *ret_route = &routes->items[found];
    return MIN(found, 0);
}
