/* boardeval uci and boardeval gtp: one model behind a protocol on standard input and output. */
#include "server/cli/commands.h"
#include "server/gtp/gtp.h"
#include "server/log.h"
#include "server/uci/uci.h"

typedef bool Protocol(const Options *options, Model *model, Evaluator *evaluator, Error *error);

static bool run_engine(Protocol *speak, const Options *options, const Runtime *runtime, Error *error) {
    Model *model = runtime_load(runtime, options->paths[0], error);
    if (!model)
        return false;
    log_loaded(model);

    Evaluator *evaluator = evaluator_create(&runtime->evaluator);
    bool ok = false;
    if (evaluator)
        ok = speak(options, model, evaluator, error);
    else
        (void)error_no_memory(error);
    evaluator_destroy(evaluator);
    model_release(model);
    return ok;
}

static bool speak_uci(const Options *options, Model *model, Evaluator *evaluator, Error *error) {
    (void)options;
    return uci_run(model, evaluator, error);
}

static bool speak_gtp(const Options *options, Model *model, Evaluator *evaluator, Error *error) {
    GtpOptions settings = {.visits = options->play.visits,
                           .tree_bytes = options->search_limits.max_tree_mb << 20,
                           .resign_chance = options->resign_chance};
    return gtp_run(model, evaluator, settings, error);
}

bool command_uci(const Options *options, const Runtime *runtime, Error *error) {
    return run_engine(speak_uci, options, runtime, error);
}

bool command_gtp(const Options *options, const Runtime *runtime, Error *error) {
    return run_engine(speak_gtp, options, runtime, error);
}
