/* The ways in which a value's numbers could be meant, tried on positions whose results are known. */
#pragma once

#include "model/model.h"

enum { MAX_VALUE_SAMPLES = 128 };

typedef struct {
    const float *raw; /* the value's result */
    int mover;
    bool is_won; /* or else lost */
} ValueSample;

/* Confirms the model's value, doubts it, or leaves it; see head_test.h. There must be won and lost samples
 * for each of the two players. Fails only without memory. */
bool value_readings_judge(Model *model, const ValueSample *samples, int count, Error *error);
