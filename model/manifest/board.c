#include "model/manifest/board.h"

#include "base/integers.h"
#include "base/json_fields.h"
#include "games/chess/chess_game.h"
#include "games/go/go_game.h"
#include "games/grid/grid_game.h"
#include "games/library/libraries.h"
#include "games/library/library_game.h"
#include "games/settings.h"
#include "model/encoders/katago.h"
#include "model/encoders/lc0.h"
#include "model/encoders/library_planes.h"
#include "model/encoders/planes.h"
#include "model/graph/record.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_OWN_KEYS = 4 };

typedef struct {
    const char *name; /* the manifest's "rules" */
    const Rules *rules;
    const Encoding *encoding;
    const Encoding *encoding_of_planes; /* if not NULL, it takes over where the manifest has "planes" */
    const char *own_keys[MAX_OWN_KEYS]; /* of "board", beside those that any game may have */

    /* For networks that need no manifest. Unless the input has its usual name, a note says so. */
    bool (*recognises)(const NetworkFacts *network);
    int input_count;
    const char *usual_input, *description; /* NULL where the shapes leave no doubt */
} GameRow;

static const GameRow games[] = {
    {.name = "place", .rules = &grid_rules, .encoding = &planes_encoding},
    {.name = "drop", .rules = &grid_rules, .encoding = &planes_encoding},
    {.name = "reversi", .rules = &grid_rules, .encoding = &planes_encoding},
    {.name = "chess",
     .rules = &chess_rules,
     .encoding = &lc0_encoding,
     .own_keys = {"input_format", "reflects_policy"},
     .recognises = lc0_recognises,
     .input_count = 1,
     .usual_input = LC0_INPUT_NAME,
     .description = "chess in lc0's encoding"},
    {.name = "go",
     .rules = &go_rules,
     .encoding = &katago_encoding,
     .encoding_of_planes = &planes_encoding,
     .own_keys = {"komi", "ruleset", "area_assumes_suicide"},
     .recognises = katago_recognises,
     .input_count = 2},
};

static const GameRow without_rules = {.rules = &grid_rules, .encoding = &planes_encoding};
static const GameRow from_library = {.rules = &library_rules, .encoding = &library_encoding};

static void list_built_in_games(const char **names) {
    for (int i = 0; i < COUNT_OF(games); i++)
        names[i] = games[i].name;
}

bool board_load_game(const char *path, Error *error) {
    const char *names[COUNT_OF(games) + 1] = {0};
    list_built_in_games(names);
    return libraries_add(path, names, error);
}

static const GameRow *find_game(const json_t *settings, Error *error) {
    const char *names[COUNT_OF(games) + MAX_LIBRARIES + 1] = {0};
    list_built_in_games(names);
    for (int i = 0; libraries_at(i); i++)
        names[COUNT_OF(games) + i] = libraries_at(i)->code.name;
    int index = -1;
    if (!setting_read_word(settings, "rules", names, &index, error)) {
        error_append(error, "; for any other game, load its library with --game FILE");
        return NULL;
    }
    if (index < 0)
        return &without_rules;
    return index < COUNT_OF(games) ? &games[index] : &from_library;
}

static bool check_keys(const json_t *settings, const GameRow *row, Error *error) {
    static const char *const shared[] = {"rules",   "rows",          "columns",         "players",
                                         "empty",   "other_symbols", "start",           "in_a_row",
                                         "pass",    "input",         "planes",          "layout",
                                         "border",  "orientation",   "missing_history", "policy_orientation",
                                         "actions", "action_names",  "symmetries"};
    const char *keys[COUNT_OF(shared) + MAX_OWN_KEYS + 1] = {0};
    memcpy(keys, shared, sizeof shared);
    memcpy(keys + COUNT_OF(shared), row->own_keys, sizeof row->own_keys);
    return json_check_keys(settings, "board.", keys, error);
}

static bool read_board(Board *board, const json_t *settings, Error *error) {
    const GameRow *row = find_game(settings, error);
    if (!row)
        return false;
    if (!check_keys(settings, row, error))
        return false;
    board->settings = json_deep_copy(settings);
    if (!board->settings)
        return error_no_memory(error);

    const json_t *input = json_field(board->settings, "input");
    if (input && !json_is_string(input))
        return setting_is_wrong(settings, "input", "an input's name, as `boardeval inspect` lists them",
                                error);
    board->input_name = json_string_value(input);

    board->game = row->rules->create(board->settings, error);
    if (!board->game)
        return false;
    bool has_own_planes = row->encoding_of_planes && json_field(settings, "planes");
    const Encoding *encoding = has_own_planes ? row->encoding_of_planes : row->encoding;
    board->encoder = encoding->create(board->game, board->settings, error);
    return board->encoder != NULL;
}

Board *board_parse(const json_t *settings, Error *error) {
    Board *board = calloc(1, sizeof *board);
    if (!board) {
        (void)error_no_memory(error);
        return NULL;
    }
    if (!read_board(board, settings, error)) {
        board_destroy(board);
        return NULL;
    }
    return board;
}

void board_destroy(Board *board) {
    if (!board)
        return;
    if (board->encoder)
        board->encoder->encoding->destroy(board->encoder);
    if (board->game)
        board->game->rules->destroy(board->game);
    json_decref(board->settings);
    free(board);
}

/* NULL without memory. A game with several sizes takes that of the input's last two axes. */
static json_t *recognised_settings(const GameRow *row, const Shape *shape) {
    if (!row->rules->read_size)
        return json_pack("{s:s}", "rules", row->name);
    return json_pack("{s:s, s:I, s:I}", "rules", row->name, "rows", (json_int_t)shape->dims[shape->rank - 2],
                     "columns", (json_int_t)shape->dims[shape->rank - 1]);
}

bool board_recognise(const NetworkFacts *network, Board **board, Notes *notes, Error *error) {
    *board = NULL;
    for (int i = 0; i < COUNT_OF(games); i++) {
        const GameRow *row = &games[i];
        if (row->input_count != (network->second_input ? 2 : 1) || !row->recognises(network))
            continue;
        bool is_guessed = row->usual_input && strcmp(network->input->name, row->usual_input) != 0;
        if (is_guessed)
            notes_add(notes, "took this as %s, from its shapes; if not, set board to false",
                      row->description);
        json_t *settings = recognised_settings(row, &network->input->shape);
        if (!settings)
            return error_no_memory(error);
        *board = board_parse(settings, error);
        json_decref(settings);
        if (!*board)
            return false;
        (*board)->is_guessed = is_guessed;
        return true;
    }
    return true;
}

void board_encode(const Board *board, const Graph *graph, const State *state, MoveList allowed,
                  Symmetry symmetry, void *record) {
    const Encoder *encoder = board->encoder;
    char *inputs = record;
    encoder->encoding->encode(encoder, state, allowed, symmetry,
                              inputs + record_input_offset(graph, board->input));
    if (encoder->global_count == 0)
        return;
    void *globals = inputs + record_input_offset(graph, board->globals_input);
    encoder->encoding->encode_globals(encoder, state, globals);
}

void board_encode_over(const Board *board, const Graph *graph, const State *state, MoveList allowed,
                       void *record) {
    for (int i = 0; i < graph->inputs.count; i++)
        if (board_encodes(board, i))
            memset((char *)record + record_input_offset(graph, i), 0,
                   (size_t)tensor_bytes(graph->inputs.items[i].tensor));
    board_encode(board, graph, state, allowed, SYMMETRY_NONE, record);
}
