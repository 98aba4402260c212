#include "search/live_game.h"

#include "base/random.h"

#include <assert.h>
#include <stdlib.h>

/* What one model knows of the game. */
typedef struct {
    Model *model;
    Line line;
    Search *search;
} Seat;

struct LiveGame {
    const PlayOptions *options;
    Seat seats[MAX_MODELS_IN_A_GAME];
    int seat_count;
    MoveMatching matching;
    const Seat *searching; /* NULL between searches */
    bool is_over;
    uint64_t random_state;
    GameRecord *record;
    Move *moves; /* room for the legal ones of the first seat */
};

static bool check_first_position(const Model *model, Line *line, Move *moves, Error *error) {
    if (!moves)
        return error_no_memory(error);
    if (!line_start(line, NULL, model->name, error))
        return false;
    int count = 0;
    if (game_examine(line->last, STOPPED_COUNTS, moves, &count) != ENDING_NONE)
        return error_set(
            error, ERROR_BAD_VALUE,
            "%s cannot play, since its game is over at the start; check board.start in its manifest",
            model->name);
    return true;
}

bool live_game_accepts(const Model *model, Error *error) {
    if (!search_accepts(model, error))
        return false;
    const Game *game = model->board->game;
    if (game->rules->check_counting_as_it_stands && !game->rules->check_counting_as_it_stands(game, error)) {
        error_prefix(error, "%s", model->name);
        return false;
    }
    const Ports *inputs = &model->graph->inputs;
    for (int i = 0; i < inputs->count; i++)
        if (model->roles.inputs[i] == INPUT_REQUIRED && !board_encodes(model->board, i))
            return error_set(
                error, ERROR_BAD_VALUE,
                "%s cannot play by itself, since its board does not give its input \"%s\"; if that "
                "holds the legal moves, name it as the \"mask\" in its manifest",
                model->name, inputs->items[i].name);

    Line line = {.game = game};
    Move *moves = malloc((size_t)line.game->max_moves * sizeof *moves);
    bool ok = check_first_position(model, &line, moves, error);
    line_clear(&line);
    free(moves);
    return ok;
}

static const State *position_of(const LiveGame *game) {
    return game->seats[0].line.last;
}

/* Plays a move of one seat's game in all of them. `first_move` gets it as the first seat knows it. */
static bool play_everywhere(LiveGame *game, const Seat *from, Move move, Move *first_move, Error *error) {
    const State *before = from->line.last;
    for (int i = 0; i < game->seat_count; i++) {
        Seat *seat = &game->seats[i];
        Move own = move;
        if (seat != from &&
            !same_game_find_move(game->matching, before, move, seat->line.last, &own, error)) {
            error_prefix(error, "%s and %s do not play the same game: ", from->model->name,
                         seat->model->name);
            return false;
        }
        if (!line_play(&seat->line, own, error))
            return false;
        search_advance(seat->search, own);
        if (i == 0)
            *first_move = own;
    }
    return true;
}

/* Any move that does not end the game, each as likely as another, or NO_MOVE. */
static bool draw_opening_move(LiveGame *game, Line *trial, Move *replies, Move *move, Error *error) {
    int count = trial->game->rules->legal_moves(position_of(game), game->moves);
    while (count > 0) {
        uint64_t index = random_bits(&game->random_state) % (uint64_t)count;
        *move = game->moves[index];
        line_start_from(trial, position_of(game));
        if (!line_play(trial, *move, error))
            return false;
        int reply_count = 0;
        if (game_examine(trial->last, STOPPED_COUNTS, replies, &reply_count) == ENDING_NONE)
            return true;
        count--;
        game->moves[index] = game->moves[count];
    }
    *move = NO_MOVE;
    return true;
}

static bool play_opening_moves(LiveGame *game, Line *trial, Move *replies, Error *error) {
    if (!replies)
        return error_no_memory(error);
    /* In self-play the length varies too, or the first positions would never be learnt. */
    int length = game->options->opening_moves;
    if (game->seat_count == 1)
        length = (int)(random_bits(&game->random_state) % (uint64_t)(length + 1));

    while (game->record->length < length) {
        Move move = NO_MOVE;
        if (!draw_opening_move(game, trial, replies, &move, error))
            return false;
        if (move == NO_MOVE)
            return true;
        if (!play_everywhere(game, &game->seats[0], move, &move, error))
            return false;
        if (!game_record_add(game->record, move, 0, NULL, 0, error))
            return false;
    }
    return true;
}

static bool play_opening(LiveGame *game, Error *error) {
    Line trial = {.game = position_of(game)->game};
    Move *replies = malloc((size_t)trial.game->max_moves * sizeof *replies);
    bool ok = play_opening_moves(game, &trial, replies, error);
    line_clear(&trial);
    free(replies);
    return ok;
}

static bool set_up(LiveGame *game, const Lineup *lineup, int64_t number, TreeMemory *memory, Error *error) {
    const Model *first = lineup->models[0];
    game->record = game_record_create(number, first->version);
    game->moves = malloc((size_t)first->board->game->max_moves * sizeof *game->moves);
    if (!game->record || !game->moves)
        return error_no_memory(error);

    for (int i = 0; i < lineup->count; i++) {
        Seat *seat = &game->seats[game->seat_count++];
        seat->model = model_retain(lineup->models[i]);
        seat->line.game = seat->model->board->game;
        seat->search = search_create(seat->model, memory);
        if (!seat->search)
            return error_no_memory(error);
        if (!line_start(&seat->line, NULL, seat->model->name, error))
            return false;
    }
    return play_opening(game, error);
}

LiveGame *live_game_create(const Lineup *lineup, const PlayOptions *options, int64_t number,
                           TreeMemory *memory, Error *error) {
    assert(lineup->count >= 1 && options->opening_moves < options->max_moves);
    LiveGame *game = malloc(sizeof *game);
    if (!game) {
        (void)error_no_memory(error);
        return NULL;
    }
    uint64_t run_state = options->seed;
    random_skip(&run_state, (uint64_t)(number / lineup->count));
    *game =
        (LiveGame){.options = options, .matching = lineup->matching, .random_state = random_bits(&run_state)};
    if (!set_up(game, lineup, number, memory, error)) {
        live_game_destroy(game);
        return NULL;
    }
    return game;
}

void live_game_destroy(LiveGame *game) {
    if (!game)
        return;
    for (int i = 0; i < game->seat_count; i++) {
        search_destroy(game->seats[i].search);
        line_clear(&game->seats[i].line);
        model_release(game->seats[i].model);
    }
    game_record_destroy(game->record);
    free(game->moves);
    free(game);
}

static void settle_if_over(LiveGame *game) {
    GameRecord *record = game->record;
    const State *state = position_of(game);
    int count = 0;
    Ending ending = game_examine(state, STOPPED_COUNTS, game->moves, &count);
    if (ending == ENDING_WIN)
        record->winner = state->mover;
    else if (ending == ENDING_LOSS)
        record->winner = 1 - state->mover;
    record->is_truncated = ending == ENDING_NONE && record->length >= game->options->max_moves;
    game->is_over = ending != ENDING_NONE || record->is_truncated;
}

static bool start_search(LiveGame *game, int max_leaves, Error *error) {
    const PlayOptions *play = game->options;
    bool is_first_model =
        game->seat_count == 1 || position_of(game)->mover == first_model_player(game->record->number);
    game->searching = is_first_model ? &game->seats[0] : &game->seats[1];
    bool is_early = game->record->length < play->temperature_moves;
    SearchOptions options = {.method = play->method,
                             .visits = play->visits,
                             .temperature = is_early ? play->temperature : play->final_temperature,
                             .noise = play->noise,
                             .seed = random_bits(&game->random_state),
                             .max_leaves = max_leaves,
                             .turns_leaves = true,
                             .counts_as_it_stands = true};
    return search_start(game->searching->search, &(SearchRoot){.state = game->searching->line.last}, &options,
                        error);
}

/* A forced move that the policy has no entry for teaches nothing. */
static bool is_worth_learning(const LiveGame *game, const SearchResult *result) {
    if (game->seat_count > 1)
        return false;
    const Encoder *encoder = game->seats[0].model->board->encoder;
    for (int i = 0; i < result->candidate_count; i++)
        if (encoder->encoding->action_of(encoder, position_of(game), result->candidates[i].move) == NO_ACTION)
            return false;
    return true;
}

static bool play_chosen_move(LiveGame *game, Error *error) {
    const Seat *seat = game->searching;
    game->searching = NULL;
    SearchResult result = search_result(seat->search);
    /* Games played on with searches that were cut short would be quietly worse. */
    if (result.visits < game->options->visits && result.proven == ENDING_NONE)
        return error_set(
            error, ERROR_TOO_LARGE,
            "the search trees have filled --max-tree-mb; raise it, or lower --parallel-games or --visits");

    Move move = result.candidates[result.chosen].move;
    const Candidate *targets = is_worth_learning(game, &result) ? result.candidates : NULL;
    GameRecord *record = game->record;
    if (!game_record_add(record, move, result.mean.value, targets, result.candidate_count, error))
        return false;
    return play_everywhere(game, seat, move, &record->plies[record->length - 1].move, error);
}

bool live_game_play_on(LiveGame *game, int max_leaves, Error *error) {
    while (true) {
        if (!game->searching) {
            settle_if_over(game);
            if (game->is_over)
                return true;
            if (!start_search(game, max_leaves, error))
                return false;
        }
        if (!search_is_finished(game->searching->search))
            return true;
        if (!play_chosen_move(game, error))
            return false;
    }
}

bool live_game_is_over(const LiveGame *game) {
    return game->is_over;
}

Search *live_game_search(const LiveGame *game) {
    return game->searching->search;
}

Model *live_game_model(const LiveGame *game) {
    return game->searching->model;
}

GameRecord *live_game_take_record(LiveGame *game) {
    assert(game->is_over);
    GameRecord *record = game->record;
    game->record = NULL;
    return record;
}
