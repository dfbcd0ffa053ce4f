#include "config/kubernetes_section.h"

#include "config/value.h"

#include <strings.h>

int kubernetes_section_read(struct kubernetes_config *config, const struct ini_entry *entry,
                            struct error *err)
{
    const struct value_key keys[] = {
        {"condition", &config->condition},
        {"events", &config->events},
        {"taint", &config->taint},
        {"gpu-operator", &config->gpu_operator},
        {"pods", &config->pods},
        {"node", VALUE_TEXT(config->node)},
        {"server", VALUE_TEXT(config->server)},
        {"token-file", VALUE_TEXT(config->token_file)},
        {"ca-file", VALUE_TEXT(config->ca_file)},
        {"pod-resources", VALUE_TEXT(config->pod_resources)},
    };

    int r = value_store(keys, ARRAY_LEN(keys), entry->key, entry->value, err);
    if (r >= 0 && *config->server &&
        strncasecmp(config->server, "https://", strlen("https://")) != 0)
        return error_set(err, -EINVAL, "server must start with https://");
    return MIN(r, 0);
}
