/* One position of a request, as a game or as tensors. */
#pragma once

#include "evaluator/job.h"
#include "model/guesses.h"
#include "server/api/allowed.h"
#include "server/api/game_reader.h"

#define POSITION_KEYS "input", "inputs", "legal", "mask", "memory", "to_move", GAME_KEYS

typedef struct {
    Allowed allowed;
    Move *moves; /* of the allowed actions, in their order; NULL if that is all of them */
    int move_count;
    int mover;    /* or NO_MOVER */
    State *state; /* a copy without its history; NULL for tensors */
    Ending ending;
    const char *ending_reason; /* or NULL */
    bool has_policy;
    Guesses guesses;
} Position;

void position_clear(Position *position);

/* What reading needs beside the body. It serves all of a request's positions in turn. */
typedef struct {
    GameBudget budget;
    Line line; /* the game of the position that was last read */
    Move *legal_moves, *move_by_action;
} PositionReader;

/* Clear it even after a failure. */
bool position_reader_start(PositionReader *reader, const Model *model, Error *error);
void position_reader_clear(PositionReader *reader);

/* Fills a zeroed position, and writes the tensors that it gives into `input`. */
bool position_read(PositionReader *reader, const PositionSource *source, Position *position, Input *input,
                   Error *error);

/* The network's actions, or for a network without a policy those of its game. */
int64_t position_action_count(const Model *model);
