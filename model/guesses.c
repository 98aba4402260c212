#include "model/guesses.h"

Guesses model_guesses(const Model *model, const State *state) {
    Guesses guesses = {0};
    guesses.has[GUESS_POLICY] = roles_have_policy(&model->roles) && model->roles.policy.is_guessed;
    guesses.has[GUESS_VALUE] = model->roles.value.is_guessed;
    if (!state)
        return guesses;

    const Encoder *encoder = model->board->encoder;
    guesses.has[GUESS_BOARD] = model->board->is_guessed;
    if (encoder->encoding->makes_up_history)
        guesses.has[GUESS_HISTORY] = encoder->encoding->makes_up_history(encoder, state);
    return guesses;
}

const char *guess_name(Guess guess) {
    static const char *const names[GUESS_COUNT] = {"policy", "value", "board", "history"};
    return names[guess];
}
