/* The manifest's "board": a model's game, and how its network sees it. */
#pragma once

#include "base/text.h"
#include "model/encoders/encoder.h"

typedef struct {
    json_t *settings;
    Game *game;
    Encoder *encoder;
    const char *input_name; /* or NULL */
    int input;              /* among the graph's; set by board_fit */
    int globals_input;      /* the same, if the encoder has global numbers */
    bool is_guessed;        /* only the network's shapes speak for it */
} Board;

/* Adds the game of a shared library to those that a manifest can name. Call it before any manifest is read.
 * Errors do not name the file. */
bool board_load_game(const char *path, Error *error);

/* Whether the encoder writes that one of the graph's inputs. The board may be NULL. */
static inline bool board_encodes(const Board *board, int input) {
    return board &&
           (input == board->input || (board->encoder->global_count > 0 && input == board->globals_input));
}

/* Writes a state into an input record, in which the encoder's inputs are zeros. */
void board_encode(const Board *board, const Graph *graph, const State *state, MoveList allowed,
                  Symmetry symmetry, void *record);

/* The same, unturned, over whatever those inputs hold. The record's other inputs stay. */
void board_encode_over(const Board *board, const Graph *graph, const State *state, MoveList allowed,
                       void *record);

/* Checks all that can be checked without the network. The board keeps its own copy of `settings`. */
Board *board_parse(const json_t *settings, Error *error);
void board_destroy(Board *board);

/* For a network with no "board". `*board` is NULL unless its shapes tell the game. */
bool board_recognise(const NetworkFacts *network, Board **board, Notes *notes, Error *error);
