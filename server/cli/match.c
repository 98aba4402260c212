/* boardeval match: which of two models is stronger, and by how much. */
#include "search/elo.h"
#include "server/cli/playing.h"
#include "server/cli/sgf_file.h"
#include "server/log.h"

#include <inttypes.h>
#include <stdlib.h>

/* For the first model. Each is one more than its half points. */
typedef enum { RESULT_UNKNOWN, RESULT_LOSS, RESULT_DRAW, RESULT_WIN, RESULT_COUNT } Result;

typedef struct {
    uint8_t result;
    bool is_truncated;
} Played;

typedef enum { SPRT_UNDECIDED, SPRT_PASSED, SPRT_FAILED } SprtVerdict;

static const char *const verdict_names[] = {
    [SPRT_UNDECIDED] = "undecided", [SPRT_PASSED] = "passed", [SPRT_FAILED] = "failed"};

typedef struct {
    const Options *options;
    Lineup lineup;
    Playing playing;
    SgfFile sgf;
    Played *games; /* by number */
    int64_t ended_games;

    /* Games count in the order of their numbers. In that of their ends, short ones would sway the test. */
    int64_t counted_games, results[RESULT_COUNT], truncated_games;
    PairCounts pairs;
    double log_ratio;
    SprtVerdict verdict;
} Match;

static bool has_sprt(const Match *match) {
    EloRange hypotheses = match->options->play.sprt;
    return hypotheses.low < hypotheses.high;
}

static Result result_of(const GameRecord *record) {
    if (record->winner == NO_WINNER)
        return RESULT_DRAW;
    return record->winner == first_model_player(record->number) ? RESULT_WIN : RESULT_LOSS;
}

static bool next_pair_is_complete(const Match *match) {
    if (match->counted_games == match->options->play.games)
        return false;
    const Played *pair = &match->games[match->counted_games];
    return pair[0].result != RESULT_UNKNOWN && pair[1].result != RESULT_UNKNOWN;
}

static void count_next_pair(Match *match) {
    int half_points = 0;
    for (int i = 0; i < 2; i++) {
        Played game = match->games[match->counted_games++];
        match->results[game.result]++;
        half_points += game.result - RESULT_LOSS;
        if (game.is_truncated)
            match->truncated_games++;
    }
    match->pairs.counts[half_points]++;
    if (!has_sprt(match))
        return;

    match->log_ratio = sprt_log_ratio(&match->pairs, match->options->play.sprt);
    if (match->log_ratio >= sprt_bound())
        match->verdict = SPRT_PASSED;
    else if (match->log_ratio <= -sprt_bound())
        match->verdict = SPRT_FAILED;
}

static void note_game(Match *match, const GameRecord *record) {
    match->games[record->number] = (Played){(uint8_t)result_of(record), record->is_truncated};
    match->ended_games++;
    while (match->verdict == SPRT_UNDECIDED && next_pair_is_complete(match))
        count_next_pair(match);
}

static void log_progress(const Match *match) {
    char standing[100] = "";
    if (match->counted_games > 0) {
        EloRange interval = elo_interval(&match->pairs);
        snprintf(standing, sizeof standing, "; by the first %" PRId64 ", Elo is %+.0f (%+.0f to %+.0f)",
                 match->counted_games, elo_estimate(&match->pairs), interval.low, interval.high);
    }
    EvaluatorCounts counts = evaluator_counts(match->playing.evaluator);
    log_info("%" PRId64 " of %" PRId64 " games, at %.0f evaluations a second%s", match->ended_games,
             match->options->play.games, (double)counts.computed / playing_seconds(&match->playing),
             standing);
}

static bool save_game(const Match *match, const GameRecord *record, Error *error) {
    Model *const *models = match->lineup.models;
    int black = first_model_player(record->number);
    return sgf_file_add(&match->sgf, record, models[black], models[1 - black], error);
}

static bool play(Match *match, Error *error) {
    while (match->verdict == SPRT_UNDECIDED && !arena_is_done(match->playing.arena)) {
        GameRecord *record = playing_take_game(&match->playing, &match->lineup);
        if (record) {
            note_game(match, record);
            bool is_saved = save_game(match, record, error);
            game_record_destroy(record);
            if (!is_saved)
                return false;
        }
        if (playing_take_progress_turn(&match->playing))
            log_progress(match);
    }
    return playing_is_healthy(&match->playing, error);
}

static json_t *describe_match(const Match *match) {
    json_t *pairs = json_array();
    for (int i = 0; i < PAIR_SCORES; i++)
        json_array_append_new(pairs, json_integer(match->pairs.counts[i]));
    json_t *sprt = NULL;
    if (has_sprt(match))
        sprt = json_pack("{s:s, s:f}", "verdict", verdict_names[match->verdict], "llr", match->log_ratio);
    EloRange interval = elo_interval(&match->pairs);
    Model *const *models = match->lineup.models;
    return json_pack(
        "{s:I, s:I, s:I, s:I, s:I, s:o, s:f, s:[f, f], s:o*, s:[s, s], s:I}",
        /* clang-format off */
                     "games", (json_int_t)match->counted_games,
                     "wins", (json_int_t)match->results[RESULT_WIN],
                     "draws", (json_int_t)match->results[RESULT_DRAW],
                     "losses", (json_int_t)match->results[RESULT_LOSS],
                     "truncated", (json_int_t)match->truncated_games,
                     "pairs", pairs,
                     "elo", elo_estimate(&match->pairs),
                     "elo_interval", interval.low, interval.high,
                     "sprt", sprt,
                     "model_versions", models[0]->version, models[1]->version,
                     "seed", (json_int_t)match->playing.options.play.seed
        /* clang-format on */
    );
}

static void print_match(const Match *match) {
    Model *const *models = match->lineup.models;
    const int64_t *results = match->results;
    EloRange interval = elo_interval(&match->pairs);
    printf("%s (%s) against %s (%s)\n", models[0]->name, models[0]->version, models[1]->name,
           models[1]->version);
    printf("Games  %" PRId64 " won, %" PRId64 " drawn, %" PRId64 " lost\n", results[RESULT_WIN],
           results[RESULT_DRAW], results[RESULT_LOSS]);
    printf("Elo    %+.0f, and with 95%% confidence %+.0f to %+.0f\n", elo_estimate(&match->pairs),
           interval.low, interval.high);
    if (has_sprt(match))
        printf("SPRT   %s, with a log-likelihood ratio of %+.2f; it stops at %+.2f or %+.2f\n",
               verdict_names[match->verdict], match->log_ratio, -sprt_bound(), sprt_bound());
}

static bool report(const Match *match, Error *error) {
    if (match->truncated_games > 0)
        log_warning("%" PRId64 " games reached --max-moves %" PRId64 ", and count as draws",
                    match->truncated_games, match->options->play.max_moves);
    if (!match->options->json)
        print_match(match);
    else if (!print_json(describe_match(match), error))
        return false;

    if (match->verdict == SPRT_FAILED)
        return error_set(error, ERROR_BAD_VALUE, "the first model failed the test");
    if (has_sprt(match) && match->verdict == SPRT_UNDECIDED)
        return error_set(error, ERROR_BAD_VALUE, "the test is undecided; raise --games, or widen --sprt");
    return true;
}

static bool load_models(Match *match, const Runtime *runtime, Error *error) {
    Lineup *lineup = &match->lineup;
    char *const *paths = match->options->paths;
    for (int i = 0; i < MAX_MODELS_IN_A_GAME; i++) {
        Runtime own = *runtime;
        if (i > 0 && match->options->opponent_precision)
            runtime_set_precision(&own, match->options->opponent_precision);
        Model *model = runtime_load(&own, paths[i], error);
        if (!model)
            return false;
        lineup->models[lineup->count++] = model;
        log_loaded(model);
        if (!live_game_accepts(model, error))
            return false;
    }
    if (!games_are_same(lineup->models[0]->board->game, lineup->models[1]->board->game, &lineup->matching,
                        error)) {
        error_prefix(error, "%s and %s do not play the same game: ", paths[0], paths[1]);
        error_append(error, "; compare \"board\" in their manifests");
        return false;
    }
    return true;
}

static bool run_match(Match *match, const Runtime *runtime, Error *error) {
    int64_t games = match->options->play.games;
    if (games % 2 != 0)
        return error_set(error, ERROR_BAD_VALUE,
                         "--games is %" PRId64
                         "; expected an even number, since each opening is played from both sides",
                         games);
    if (!load_models(match, runtime, error))
        return false;
    if (!sgf_file_open(&match->sgf, match->options->play.sgf, match->lineup.models[0], error))
        return false;
    match->games = calloc((size_t)games, sizeof *match->games);
    if (!match->games)
        return error_no_memory(error);
    if (!playing_start(&match->playing, match->options, runtime, &match->lineup, error))
        return false;
    if (!play(match, error))
        return false;
    return report(match, error);
}

bool command_match(const Options *options, const Runtime *runtime, Error *error) {
    Match match = {.options = options};
    bool ok = run_match(&match, runtime, error);
    playing_stop(&match.playing);
    for (int i = 0; i < match.lineup.count; i++)
        model_release(match.lineup.models[i]);
    sgf_file_close(&match.sgf);
    free(match.games);
    return ok;
}
