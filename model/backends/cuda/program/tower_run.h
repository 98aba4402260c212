/* The longest run of a plan's steps that makes one tower. */
#pragma once

#include "model/backends/cuda/program/tower_steps.h"

/* A match may load its input and its residual, become two parts, and store its output twice. */
enum { TOWER_MAX_MATCHES = TOWER_MAX_PARTS / 6 };

typedef struct {
    Assembly *assembly;
    ImageShape board; /* with the channels that most of the arithmetic writes */
    TowerMatch matches[TOWER_MAX_MATCHES];
    int match_count;
    int end; /* the step after it */
} TowerRun;

/* From the assembly's current step. It may not fit the GPU. */
bool tower_find_run(Assembly *assembly, TowerRun *run);
