/* persistence.h - the way from the state of nvidia-persistenced to the command that mends it. */
#pragma once

#include "judge/rule.h"

/* Make the finding's next step whatever gives this node lasting persistence, and cite the facts. */
void advise_persistence(const struct node *node, struct finding *finding);
