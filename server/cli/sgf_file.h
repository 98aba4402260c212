/* The file of `--sgf`, to which `selfplay` and `match` add each game of Go as it ends. */
#pragma once

#include "model/model.h"
#include "search/game_record.h"

/* Zeros are no file, and then nothing is written. */
typedef struct {
    const char *path;
    int descriptor;
} SgfFile;

/* `path` may be NULL. Refuses a model that does not play Go. */
bool sgf_file_open(SgfFile *file, const char *path, const Model *model, Error *error);
void sgf_file_close(SgfFile *file);

bool sgf_file_add(const SgfFile *file, const GameRecord *record, const Model *black, const Model *white,
                  Error *error);
