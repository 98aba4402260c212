/* What the rest of the program knows of a game.
 *
 * `Rules` is a game's code, a `Game` is those rules with their settings, and a `State` is one position.
 * Each game extends the last two by putting them first in structs of its own.
 *
 * A state never changes and owns no memory, so no move is ever taken back. Repetitions and history
 * planes follow `previous`. Once a model has loaded, any thread may use its game. */
#pragma once

#include "base/error.h"
#include "games/symmetry.h"

#include <jansson.h>

enum {
    GAME_MAX_SIDE = 64,
    GAME_MAX_CELLS = GAME_MAX_SIDE * GAME_MAX_SIDE,
    GAME_MAX_PLAYERS = 8,
    GAME_MAX_NAME_BYTES = 32, /* of a move or a symbol */
    GAME_MAX_HISTORY = 33,    /* the states that an encoder may look at, the present one included */
};

/* Only its game knows what the number means. */
typedef int32_t Move;
enum { NO_MOVE = -1 };

typedef struct {
    char text[GAME_MAX_NAME_BYTES + 1];
} MoveName;

/* For the side to move. */
typedef enum { ENDING_NONE, ENDING_WIN, ENDING_DRAW, ENDING_LOSS } Ending;

/* "win", "draw" or "loss". */
static inline const char *ending_name(Ending ending) {
    static const char *const names[] = {[ENDING_WIN] = "win", [ENDING_DRAW] = "draw", [ENDING_LOSS] = "loss"};
    return names[ending];
}

typedef struct {
    int rows, columns;
} BoardSize;

static inline bool board_sizes_are_equal(BoardSize a, BoardSize b) {
    return a.rows == b.rows && a.columns == b.columns;
}

typedef struct Game Game;
typedef struct State State;

struct State {
    const Game *game;
    const State *previous; /* NULL where the known history ends */
    int mover;
};

/* The fields of a request that say where a position starts from, before any `moves`. */
typedef struct {
    const json_t *fields;
    const char *model_name; /* for messages */
    /* Returns room for one more state, or NULL without memory. */
    State *(*allocate)(void *context);
    void *context;
} Start;

typedef struct {
    /* The field of a request that gives a position, such as "fen". */
    const char *position_field;
    /* Fields that other games lack, and then NULL. It may be NULL. */
    const char *const *own_fields;

    /* `settings` is the manifest's "board", and must outlive the game. Defaults are written into it. */
    Game *(*create)(json_t *settings, Error *error);
    void (*destroy)(Game *game);

    /* Changes `size` if a request's fields ask for one. NULL if the game has only one. */
    bool (*read_size)(const json_t *fields, BoardSize *size, Error *error);
    /* With no fields it gives the game's first position. Errors begin with the field's name. */
    const State *(*read_start)(const Game *game, const Start *start, Error *error);

    /* `moves` has room for the game's `max_moves`. Returns how many there are. */
    int (*legal_moves)(const State *state, Move *moves);
    /* The move must be legal. `to` has room for the game's `state_bytes`. */
    void (*play)(const State *from, Move move, State *to);
    /* `move_count` is that of the legal moves, which callers have at hand. */
    Ending (*ending)(const State *state, int move_count);
    /* For a game that the players have stopped, and would now agree on: its ending if nobody does, and the
     * board counts as it stands. NULL if no game stops like that. */
    Ending (*ending_as_it_stands)(const State *state);
    /* Refuses settings under which that would be unfair. It may be NULL. The error reads on from a model's
     * name. */
    bool (*check_counting_as_it_stands)(const Game *game, Error *error);
    /* For a game that has ended: why, in a word or two, and the mover's lead in points. Each may be NULL. */
    const char *(*ending_reason)(const State *state);
    float (*final_score)(const State *state);

    /* Errors of these two read on from the move, as in `, which is illegal`. */
    bool (*parse_move)(const State *state, const char *text, size_t length, Move *move, Error *error);
    /* NULL if every move that can be read is legal. */
    bool (*check_move)(const State *state, Move move, Error *error);
    /* A move that players leave unwritten before `next`, or NO_MOVE. NULL if there never is one. */
    Move (*implied_move)(const State *state, Move next);
    /* How much of a word is its first move. NULL if names never run together. */
    size_t (*name_length)(const Game *game, const char *word, size_t length);
    MoveName (*name_move)(const State *state, Move move);

    /* These return a new JSON object, or NULL without memory. */
    json_t *(*describe_state)(const State *state); /* fields that read_start takes */
    json_t *(*describe_start)(const Game *game);   /* the same, as a person would write the first */
    json_t *(*describe_settings)(const Game *game);
} Rules;

struct Game {
    const Rules *rules;
    /* As the manifest spells it. NULL is a board with no rules, whose states can only be read. */
    const char *name;
    size_t state_bytes;
    int rows, columns, player_count;
    int symmetry_count; /* 1, 2 or 8: the symmetries below it */
    int max_moves;
    bool has_move_names;
    bool can_end; /* by its rules, which a search needs */
};

static inline Ending game_ending_as_it_stands(const State *state) {
    const Rules *rules = state->game->rules;
    return rules->ending_as_it_stands ? rules->ending_as_it_stands(state) : ENDING_NONE;
}

/* What becomes of a game that the players have stopped. See Rules.ending_as_it_stands. */
typedef enum { STOPPED_PLAYS_ON, STOPPED_COUNTS } Stopped;

/* Lists the state's moves, and gives its ending. Rules that leave no move and no ending have a draw. */
static inline Ending game_examine(const State *state, Stopped stopped, Move *moves, int *count) {
    const Rules *rules = state->game->rules;
    *count = rules->legal_moves(state, moves);
    Ending ending = rules->ending(state, *count);
    if (ending == ENDING_NONE && stopped == STOPPED_COUNTS)
        ending = game_ending_as_it_stands(state);
    return ending == ENDING_NONE && *count == 0 ? ENDING_DRAW : ending;
}

static inline bool game_has_rules(const Game *game) {
    return game->name != NULL;
}
