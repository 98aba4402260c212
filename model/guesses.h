/* Which of a model's answers rest on an assumption that nothing has confirmed. */
#pragma once

#include "model/model.h"

typedef enum { GUESS_POLICY, GUESS_VALUE, GUESS_BOARD, GUESS_HISTORY, GUESS_COUNT } Guess;

typedef struct {
    bool has[GUESS_COUNT];
} Guesses;

/* `state` must still have its history, and is NULL for plain tensors. */
Guesses model_guesses(const Model *model, const State *state);

/* As replies spell it. */
const char *guess_name(Guess guess);
