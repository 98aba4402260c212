#include "search/network.h"

#include <math.h>

bool search_accepts(const Model *model, Error *error) {
    const Game *game = model->board ? model->board->game : NULL;
    if (!game)
        return error_set(
            error, ERROR_BAD_VALUE,
            "%s cannot be searched, since it describes no game; add \"board\", with \"rules\", to "
            "its manifest",
            model->name);
    if (!game_has_rules(game))
        return error_set(
            error, ERROR_BAD_VALUE,
            "%s cannot be searched, since its board has no rules; add board.rules to its manifest",
            model->name);
    if (!game->can_end)
        return error_set(error, ERROR_BAD_VALUE,
                         "%s cannot be searched, since its rules never end a game; add board.in_a_row to its "
                         "manifest",
                         model->name);
    if (!roles_have_policy(&model->roles))
        return error_set(error, ERROR_BAD_VALUE,
                         "%s cannot be searched, since it has no policy; name the \"policy\" in its manifest",
                         model->name);
    if (model->roles.memory_count > 0)
        return error_set(
            error, ERROR_BAD_VALUE,
            "%s cannot be searched, since it is recurrent; if it needs no memory, set \"memory\" to "
            "false in its manifest",
            model->name);
    return true;
}

Preferences network_preferences(const Model *model) {
    static const float score_scale_for_a_line = 0.75F;
    const Game *game = model->board->game;
    Preferences preferences = {.counts_moves_left = model->roles.extras[EXTRA_MOVES_LEFT].is_present};
    if (model->roles.extras[EXTRA_SCORE].is_present)
        preferences.score_scale = score_scale_for_a_line * sqrtf((float)(game->rows * game->columns));
    return preferences;
}

/* Leaves the number as it is if the network lacks that output. */
static bool read_extra(const Model *model, const Answer *answer, Extra extra, float *number, Error *error) {
    if (!model->roles.extras[extra].is_present)
        return true;
    return answer_extra(answer, extra, NULL, number, error);
}

bool network_sample(const Model *model, const Answer *answer, Sample *sample, Error *error) {
    *sample = (Sample){0};
    if (!read_extra(model, answer, EXTRA_SCORE, &sample->score, error))
        return false;
    if (!read_extra(model, answer, EXTRA_MOVES_LEFT, &sample->moves_left, error))
        return false;
    if (model->roles.value.result == NO_ROLE)
        return true;
    Outcome outcome;
    float player_values[GAME_MAX_PLAYERS];
    if (!answer_value(answer, &outcome, player_values, error))
        return false;
    sample->value = fminf(fmaxf(outcome.value, LOSS), WIN);
    sample->draw_chance = outcome.has_wdl ? outcome.wdl[1] : 0;
    return true;
}
