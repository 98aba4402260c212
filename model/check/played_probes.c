#include "model/check/played_probes.h"

#include "base/random.h"
#include "games/line.h"

#include <stdlib.h>

/* Leaves the legal moves of the line's last state in `moves`. */
static bool play_randomly(const Model *model, uint64_t seed, Line *line, Move *moves, int *count,
                          Error *error) {
    const Game *game = line->game;
    if (!line_start(line, NULL, model->name, error))
        return false;
    /* Games that last for a tenth to a half of the cells. */
    int plies = (int)((0.1F + 0.4F * random_unit(&seed)) * (float)(game->rows * game->columns));
    *count = game->rules->legal_moves(line->last, moves);
    for (int ply = 0; ply < plies && game->rules->ending(line->last, *count) == ENDING_NONE; ply++) {
        if (!line_play(line, moves[random_bits(&seed) % (uint64_t)*count], error))
            return false;
        *count = game->rules->legal_moves(line->last, moves);
    }
    return true;
}

static bool write_games(const Probes *probes, const Model *model, int64_t distinct, Line *line, Move *moves,
                        Error *error) {
    if (!moves)
        return error_no_memory(error);
    for (int64_t game = 0; game < distinct; game++) {
        MoveList legal = {moves, 0};
        if (!play_randomly(model, (uint64_t)game, line, moves, &legal.count, error))
            return false;
        for (int64_t i = game; i < probes->count; i += distinct)
            board_encode_over(model->board, model->graph, line->last, legal, (char *)probes->slots[i].input);
    }
    return true;
}

bool probes_write_for_model(const Probes *probes, const Model *model, int64_t distinct, Error *error) {
    probes_restyle(probes, &model->roles, model->probe_style, distinct);
    bool is_played = model->board && model->board->encoder->encoding->needs_played_probes;
    if (!is_played || model->probe_style != PROBE_PLANES)
        return true;

    Line line = {.game = model->board->game};
    Move *moves = malloc((size_t)line.game->max_moves * sizeof *moves);
    bool ok = write_games(probes, model, distinct, &line, moves, error);
    free(moves);
    line_clear(&line);
    return ok;
}
