/* outcome.h - what a rule's silence is worth. Only OUTCOME_CLEAR shows that a fault is gone. */
#pragma once

#include "judge/rule.h"

/* The outcome of an earlier finding's rule and code on one GPU, or on the node if `gpu` is NULL.
 * It is clear only if the rule sees all that it saw then. To ask of a rule alone, give a finding
 * that has only its name. A note is no fault, so it does not count as fired. A fault does, even
 * while it is held back, silenced or folded into another. */
enum rule_outcome judge_outcome(const struct assessment *assessment, const struct node *node,
                                const struct finding *earlier, const struct gpu *gpu);

/* For the judge: record the outcome of a finding that was just raised, and what it rests on. */
void outcome_record(struct judgement *judgement, struct finding *finding);
