#include "config/kubernetes_section.h"

#include "config/value.h"

#include <strings.h>

int kubernetes_section_read(struct kubernetes_config *config, const struct ini_entry *entry,
                            struct error *err)
{
    const struct {
        const char *key;
        bool *enabled;
        char *text;
    } keys[] = {
        {"condition", &config->condition},
        {"events", &config->events},
        {"taint", &config->taint},
        {"gpu-operator", &config->gpu_operator},
        {"pods", &config->pods},
        {"node", .text = config->node},
        {"server", .text = config->server},
        {"token-file", .text = config->token_file},
        {"ca-file", .text = config->ca_file},
        {"pod-resources", .text = config->pod_resources},
    };
    const char *names[ARRAY_LEN(keys)];

    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        names[i] = keys[i].key;
    int i = value_choose("key", entry->key, names, ARRAY_LEN(names), err);
    if (i < 0)
        return i;
    if (keys[i].enabled)
        return value_switch(entry->value, keys[i].enabled, err);
    if (keys[i].text == config->server && *entry->value &&
        strncasecmp(entry->value, "https://", strlen("https://")) != 0)
        return error_set(err, -EINVAL, "server must start with https://");
    if (text_ends_with(keys[i].key, "-file"))
        return value_path(entry->value, keys[i].text, CONFIG_TEXT_MAX, err);
    return value_text(entry->value, keys[i].text, CONFIG_TEXT_MAX, err);
}
