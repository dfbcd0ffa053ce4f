/* playback.h - a node that plays a recording. */
#pragma once

#include "sim/node/node.h"
#include "sim/tool/tape.h"

/* Gives a new node the recorded host's files, and a library that gives the recorded answers. */
MUST_CHECK int playback_install(const struct node *node, const struct tape *tape,
                                struct error *err);

bool node_plays_recording(const struct node *node);
