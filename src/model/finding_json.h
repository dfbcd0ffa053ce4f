/* finding_json.h - a finding as the report shows it and the store keeps it, less its GPUs. */
#pragma once

#include "base/json.h"
#include "model/finding.h"

json_t *finding_to_json(const struct finding *finding);
