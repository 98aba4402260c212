/* Games of self-play as a file of arrays to train on. docs/selfplay.md defines them.
 *
 * They are a stored format. Arrays may be added, but one that changes its meaning needs a new format. */
#pragma once

#include "model/model.h"
#include "search/game_record.h"

enum { SHARD_FORMAT = 1 };

/* Games wait here as records, which are far smaller than their arrays. */
typedef struct {
    int symmetry_count; /* how many rows a position gets; set it, and leave the rest zero */
    GameList games;
    int64_t rows;
    int longest_game;
} Shard;

/* Whether the games of both can stand in one shard: their boards, inputs and policies are alike. */
bool shard_suits_both(const Model *first, const Model *second);

/* Takes the record. */
void shard_add(Shard *shard, GameRecord *record);

/* About how much memory it will take to write. */
int64_t shard_bytes(const Shard *shard, const Model *model);

/* `model` encodes the positions, and must suit the games' own. */
bool shard_write(const Shard *shard, Model *model, const char *path, Error *error);

void shard_clear(Shard *shard);
