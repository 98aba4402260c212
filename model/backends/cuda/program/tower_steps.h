/* Which of a plan's steps a tower can take. A value is one of the plan's buffers, and lies as
 * [cells][channels]. */
#pragma once

#include "model/backends/cuda/program/assembly.h"
#include "model/backends/cuda/program/tower.h"

/* One step, or the several of a squeeze-excite block. The last part writes its value. */
typedef struct {
    int step_count, part_count;
    TowerPart parts[2];
    const Operand *copied; /* for a TOWER_LOAD, whose tensor is left to the caller */
} TowerMatch;

/* For the steps from `first` on, over a board of that size. */
bool tower_match(const Assembly *assembly, int first, const ImageShape *board, TowerMatch *match);
