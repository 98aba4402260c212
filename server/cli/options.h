/* Flags and their environment variables. A flag is one row of a table, and the help comes from it. */
#pragma once

#include "base/error.h"
#include "search/elo.h"
#include "server/api/search_limits.h"
#include "server/keys/rates.h"

#include <stdio.h>

typedef enum {
    FOR_SERVE = 1,
    FOR_EVAL = 2,
    FOR_INSPECT = 4,
    FOR_BENCH = 8,
    FOR_DOCTOR = 16,
    FOR_PROBE = 32,
    FOR_SELFPLAY = 1 << 8,
    FOR_MATCH = 1 << 9,
    FOR_GAMES = FOR_SELFPLAY | FOR_MATCH,
    FOR_UCI = 1 << 10,
    FOR_GTP = 1 << 11,
    FOR_SEARCH = 1 << 12,
    FOR_ALL = 0xffff & ~FOR_PROBE, /* that compute */
} CommandBit;

enum { MAX_BATCH_LIMIT = 65536, MAX_BENCH_BATCHES = 32, MAX_REPEATS = 64 };

typedef struct {
    int count;
    int64_t values[MAX_BENCH_BATCHES];
} Counts;

/* Of a flag that may be repeated. */
typedef struct {
    int count;
    const char *values[MAX_REPEATS];
} Texts;

/* For `auto`, where 0 has a meaning of its own. */
enum { NOT_GIVEN = -1 };

/* Any JSON reader keeps a seed up to this exact. */
#define MAX_SEED ((int64_t)1 << 53)

/* Of `selfplay` and `match`. */
typedef struct {
    const char *out, *sgf, *method;
    int64_t games, visits, seed, opening_moves, max_moves, temperature_moves;
    int64_t parallel_games, search_threads, shard_games;
    double noise, temperature, final_temperature;
    bool all_symmetries;
    EloRange sprt; /* zeros for no test */
} PlayFlags;

/* Strings are borrowed from the arguments and the environment. A count of 0 means `auto`. */
typedef struct {
    const char *host, *backend, *fallback, *precision, *opponent_precision, *experimental_kernels, *isa,
        *default_model;
    const char *api_key_file, *admin_key_file, *log_level, *log_format;
    Texts games, cors_origins;
    int64_t max_pending_mb, max_connections;
    int64_t port, threads, max_batch, max_queue, cache_mb, device, gpu_memory_mb;
    bool expect_gpu, watch, json, profile, help;
    double seconds, gpu_timeout, client_timeout, resign_chance;
    Counts batch;
    SearchLimits search_limits;
    Rates rates;
    PlayFlags play;
    char **paths;
    int path_count;
} Options;

/* Takes the arguments after the command, and moves those that are not flags to their front. */
bool options_parse(Options *options, CommandBit command, int count, char **arguments, Error *error);

/* Logs each BOARDEVAL_ variable that is no flag's, but never its value. */
void options_warn_of_unknown_variables(void);

void options_print_help(CommandBit command, FILE *out);
