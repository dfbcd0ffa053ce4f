/* kubernetes_section.h - the [kubernetes] section of the config file. */
#pragma once

#include "config/notify_section.h"

/* Zeroed, it calls nobody. Texts are "" for what Kubernetes gives a pod. */
struct kubernetes_config {
    bool condition, events, taint, gpu_operator, pods;
    char node[CONFIG_TEXT_MAX];
    char server[CONFIG_TEXT_MAX], token_file[CONFIG_TEXT_MAX], ca_file[CONFIG_TEXT_MAX];
    char pod_resources[CONFIG_TEXT_MAX];
};

MUST_CHECK int kubernetes_section_read(struct kubernetes_config *config,
                                       const struct ini_entry *entry, struct error *err);
