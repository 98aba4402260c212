/* Positions whose result the rules decide at once, found in random games through the Game interface. */
#pragma once

#include "games/game.h"

enum { ENDGAME_PLAYERS = 2 };

/* It lasts only for the visit. */
typedef struct {
    const State *state;
    const Move *moves; /* the legal ones */
    int move_count;
    /* For each move, whether it wins. NULL if the position is lost: whatever is played, the other side
     * then has a move that wins. */
    const bool *wins;
} Endgame;

typedef struct {
    /* For each player as the winner, at most this many pairs of a lost position and the won one after it. */
    int pairs;
    void (*visit)(void *context, const Endgame *endgame);
    void *context;
} EndgameVisitor;

/* For a game of two players that can end. The positions are always the same, and the work is bounded, so
 * there may be fewer than were asked for, or none. Fails only without memory. */
bool endgames_find(const Game *game, const EndgameVisitor *visitor, Error *error);
