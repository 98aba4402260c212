/* boardeval selfplay: a model plays itself, and the games become shards to train on. */
#include "base/clock.h"
#include "server/cli/playing.h"
#include "server/cli/sgf_file.h"
#include "server/cli/shard_folder.h"
#include "server/cli/signals.h"
#include "server/log.h"
#include "server/models/served_file.h"

#include <inttypes.h>

enum { POLL_NS = 200 * NS_PER_MS };

typedef struct {
    const Options *options;
    const Runtime *runtime;
    ServedFile *file;
    Lineup lineup; /* with the newest good checkpoint */
    int64_t next_poll_ns;
    Playing playing;
    ShardFolder folder;
    SgfFile sgf;
    int64_t truncated_games;
    bool is_stopping;
} SelfPlay;

static Model *newest_model(const SelfPlay *run) {
    return run->lineup.models[0];
}

static bool check_checkpoint(const SelfPlay *run, const Model *model, Error *error) {
    if (!live_game_accepts(model, error))
        return false;
    if (!shard_suits_both(newest_model(run), model))
        return error_set(error, ERROR_BAD_MODEL,
                         "%s has another board, input or policy than before; start a new run for it",
                         run->file->path);
    return true;
}

/* NULL if it is not fit to play. */
static Model *load_checkpoint(const SelfPlay *run, Error *error) {
    Model *model = served_file_load(run->file, &run->runtime->model, error);
    if (model && !check_checkpoint(run, model, error)) {
        model_release(model);
        return NULL;
    }
    return model;
}

static void take_up_any_checkpoint(SelfPlay *run) {
    if (clock_now_ns() < run->next_poll_ns)
        return;
    run->next_poll_ns = clock_now_ns() + POLL_NS;
    if (served_file_poll(run->file) != POLL_LOAD)
        return;

    Error error;
    Model *model = load_checkpoint(run, &error);
    if (!model) {
        log_warning("version %s plays on, since the new checkpoint is refused: %s",
                    newest_model(run)->version, error.message);
        return;
    }
    model_release(newest_model(run));
    run->lineup.models[0] = model;
    arena_change_lineup(run->playing.arena, &run->lineup);
    log_info("new games are played by version %s", model->version);
}

static void heed_signals(SelfPlay *run) {
    if (run->is_stopping || signals_wait_until(0) != SIGNAL_STOP)
        return;
    log_info("stopping, and saving the games that are finished");
    run->is_stopping = true;
    arena_stop(run->playing.arena);
}

static void log_progress(const SelfPlay *run) {
    int64_t games = run->folder.written_games + run->folder.shard.games.count;
    double seconds = playing_seconds(&run->playing);
    EvaluatorCounts counts = evaluator_counts(run->playing.evaluator);
    log_info("%" PRId64 " of %" PRId64 " games, %" PRId64 " saved; %.1f games and %.0f evaluations a second",
             games, run->options->play.games, run->folder.written_games, (double)games / seconds,
             (double)counts.computed / seconds);
}

/* Games that ended before a failure are saved too. */
static bool play_and_save(SelfPlay *run, Error *error) {
    bool is_saved = true;
    while (is_saved && !arena_is_done(run->playing.arena)) {
        GameRecord *record = playing_take_game(&run->playing, &run->lineup);
        if (record) {
            if (record->is_truncated)
                run->truncated_games++;
            is_saved = sgf_file_add(&run->sgf, record, newest_model(run), newest_model(run), error);
            shard_folder_add(&run->folder, record);
        }
        if (shard_folder_is_due(&run->folder, newest_model(run))) {
            if (!shard_folder_flush(&run->folder, newest_model(run), error))
                return false;
        }
        heed_signals(run);
        take_up_any_checkpoint(run);
        if (playing_take_progress_turn(&run->playing))
            log_progress(run);
    }
    if (!shard_folder_flush(&run->folder, newest_model(run), error) || !is_saved)
        return false;
    return playing_is_healthy(&run->playing, error);
}

static bool print_summary(const SelfPlay *run, Error *error) {
    const ShardFolder *folder = &run->folder;
    double seconds = playing_seconds(&run->playing);
    EvaluatorCounts counts = evaluator_counts(run->playing.evaluator);
    if (run->truncated_games > 0)
        log_warning("%" PRId64 " games reached --max-moves %" PRId64 ", and count as draws",
                    run->truncated_games, run->options->play.max_moves);
    if (run->options->json)
        return print_json(
            json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:f, s:f, s:I}",
                      /* clang-format off */
                                    "games", (json_int_t)folder->written_games,
                                    "truncated", (json_int_t)run->truncated_games,
                                    "rows", (json_int_t)folder->written_rows,
                                    "shards", (json_int_t)folder->written_shards,
                                    "evaluations", (json_int_t)counts.computed,
                                    "batches", (json_int_t)counts.batches,
                                    "seconds", seconds,
                                    "busy_seconds", (double)counts.busy_ns / NS_PER_SECOND,
                                    "seed", (json_int_t)run->playing.options.play.seed),
            /* clang-format on */
            error);
    printf("Saved %" PRId64 " games in %.1f s, as %" PRId64 " rows in %" PRId64 " shard%s.\n",
           folder->written_games, seconds, folder->written_rows, folder->written_shards,
           folder->written_shards == 1 ? "" : "s");
    return true;
}

static bool load_first_model(SelfPlay *run, Error *error) {
    ModelArgument argument = model_argument_read(run->options->paths[0]);
    run->file = served_file_create(&argument);
    if (!run->file)
        return error_no_memory(error);
    Model *model = served_file_load(run->file, &run->runtime->model, error);
    if (!model)
        model = served_file_load_when_written(run->file, &run->runtime->model, error);
    if (!model)
        return false;
    run->lineup = (Lineup){.models = {model}, .count = 1};
    log_loaded(model);
    return live_game_accepts(model, error);
}

static bool run_selfplay(SelfPlay *run, Error *error) {
    const PlayFlags *flags = &run->options->play;
    if (!flags->out)
        return error_set(error, ERROR_MISSING_FIELD, "selfplay needs a folder for its games; add --out DIR");
    if (!load_first_model(run, error))
        return false;
    if (!sgf_file_open(&run->sgf, flags->sgf, newest_model(run), error))
        return false;
    int symmetry_count = flags->all_symmetries ? newest_model(run)->board->game->symmetry_count : 1;
    if (!shard_folder_open(&run->folder, flags->out, flags->shard_games, symmetry_count, error))
        return false;

    signals_begin_serving();
    if (!playing_start(&run->playing, run->options, run->runtime, &run->lineup, error))
        return false;
    if (!play_and_save(run, error))
        return false;
    return print_summary(run, error);
}

bool command_selfplay(const Options *options, const Runtime *runtime, Error *error) {
    SelfPlay run = {.options = options, .runtime = runtime};
    bool ok = run_selfplay(&run, error);
    playing_stop(&run.playing);
    shard_folder_close(&run.folder);
    sgf_file_close(&run.sgf);
    model_release(newest_model(&run));
    served_file_destroy(run.file);
    return ok;
}
