/* finding_json.h - findings, identities and readings as the report shows them and the store keeps
 * them. Reading takes whatever is there, and never fails. */
#pragma once

#include "base/json.h"
#include "model/finding.h"

/* Without the finding's GPUs, whose positions mean nothing outside one report. */
json_t *finding_to_json(const struct finding *finding);
struct finding finding_from_json(const json_t *object);

json_t *identity_to_json(const struct gpu_identity *id);
struct gpu_identity identity_from_json(const json_t *object);

/* What a released GPU's holders are found by, and what it is compared with when it returns. */
json_t *released_gpu_to_json(const struct gpu *gpu);

/* The valid ones, by their signals' names. */
json_t *readings_to_json(const struct reading readings[], const struct signal_info table[],
                         size_t count);

/* Fill in the readings that a report's "readings" has, and the reasons that its "absent" gives. */
void readings_from_json(const json_t *object, const struct signal_info *table, size_t count,
                        struct reading *readings, int64_t taken_ms);
void absences_from_json(const json_t *object, struct reading *readings);

/* One of the "readings" of a report's GPU: NULL, or NAN, if it is absent. */
const json_t *reported_reading(const json_t *gpu, enum signal signal);
double reported_value(const json_t *gpu, enum signal signal);

/* The "verdict" of a report or the like; unknown if it has none. */
enum verdict reported_verdict(const json_t *report);

/* The signals that a finding rests on, by name, to be stored with its incident. */
json_t *finding_could_read_to_json(const struct finding *finding);
void finding_could_read_from_json(struct finding *finding, const json_t *object);
