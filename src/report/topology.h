/* topology.h - the node's wiring, as JSON and from that as text. */
#pragma once

#include "model/dossier.h"
#include "report/page.h"

json_t *topology_json(const struct dossier *dossier);

/* The matrix in nvidia-smi's layout, and the PCIe tree. */
void report_topology(struct page *page, const json_t *topology);

/* A choice of GPUs, as lines for a shell to evaluate. */
void report_pick(struct buffer *out, const json_t *pick);
