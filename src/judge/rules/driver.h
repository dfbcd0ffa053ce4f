/* driver.h - what the rules about the driver as a whole share. */
#pragma once

#include "judge/rule.h"

/* Make the finding leave the verdict unknown, and list the GPUs that wait as unchecked. */
void blind_all_waiting(struct judgement *judgement, struct finding *finding);
