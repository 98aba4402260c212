/* The commands, and the set-up that they share. */
#pragma once

#include "evaluator/evaluator.h"
#include "server/cli/options.h"

typedef struct {
    ModelOptions model;
    EvaluatorOptions evaluator;
} Runtime;

/* Starts the compute threads and opens the GPU. Call it before any thread but that of signals exists. */
bool runtime_start(Runtime *runtime, const Options *options, CommandBit command, Error *error);
void runtime_stop(Runtime *runtime);

/* For the models that are loaded from now on. `name` is one of --precision's choices. */
void runtime_set_precision(Runtime *runtime, const char *name);

Model *runtime_load(const Runtime *runtime, const char *text, Error *error);

bool command_serve(const Options *options, const Runtime *runtime, Error *error);
bool command_eval(const Options *options, const Runtime *runtime, Error *error);
bool command_search(const Options *options, const Runtime *runtime, Error *error);
bool command_gtp(const Options *options, const Runtime *runtime, Error *error);
bool command_uci(const Options *options, const Runtime *runtime, Error *error);
bool command_selfplay(const Options *options, const Runtime *runtime, Error *error);
bool command_match(const Options *options, const Runtime *runtime, Error *error);
bool command_inspect(const Options *options, const Runtime *runtime, Error *error);
bool command_bench(const Options *options, const Runtime *runtime, Error *error);
bool command_doctor(const Options *options, const Runtime *runtime, Error *error);
bool command_probe(const Options *options, const Runtime *runtime, Error *error);

/* Prints indented JSON, and takes the reference. */
bool print_json(json_t *value, Error *error);
