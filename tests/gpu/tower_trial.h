/* Runs a drafted tower on the device, and holds what it stores to the draft's plain loops. */
#pragma once

#include "tests/gpu/tower_draft.h"

enum { TRIAL_MAX_STORES = 4 };

typedef enum { LIES_AS_CELLS_F16, LIES_AS_CELLS_F32, LIES_AS_PLANES_F32, TENSOR_FORM_COUNT } TensorForm;

typedef struct {
    Draft draft;
    const TowerPart *stores[TRIAL_MAX_STORES];
    int store_count;
} Trial;

/* Puts a value on the device. */
TowerTransfer trial_tensor(const Trial *trial, int value, TensorForm form);

/* These add a part, and its tensor on the device. */
void trial_load(Trial *trial, int value, TensorForm form);
void trial_store(Trial *trial, int value, TensorForm form);

/* After the last part. */
void trial_upload(Trial *trial);

void trial_check(const Trial *trial, const TowerLaunch *launch);
void trial_clear(Trial *trial);
