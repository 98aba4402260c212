/* Which of a plan's steps a tower can take. A value is one of the plan's buffers, and lies as
 * [cells][channels]. */
#pragma once

#include "model/backends/cuda/program/assembly.h"
#include "model/backends/cuda/program/tower.h"

/* One step, or the several of a squeeze-excite block. The last part writes its value. Tensors
 * have their strides, but no address yet. */
typedef struct {
    int step_count, part_count;
    TowerPart parts[2];
} TowerMatch;

static inline const TowerPart *tower_match_result(const TowerMatch *match) {
    return &match->parts[match->part_count - 1];
}

/* For the steps from `first` on, over a board of that size. */
bool tower_match(const Assembly *assembly, int first, const ImageShape *board, TowerMatch *match);
