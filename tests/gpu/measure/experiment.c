/* Starts an engine as the server does under --experimental-kernels. To time one experiment alone, it stands
 * between the backend and the driver, and refuses the others' modules. */
#include "tests/gpu/measure/experiment.h"

#include "model/check/gpu_probing.h"

#include <string.h>

static Driver real_driver;
static const void *wanted_fatbin;

static CUresult load_only_wanted(CUmodule *module, const void *image) {
    if (image != wanted_fatbin)
        return CUDA_ERROR_NOT_SUPPORTED;
    return real_driver.cuModuleLoadData(module, image);
}

static bool refuse_all_but(Context *context, const char *name, Error *error) {
    for (Experiment experiment = 0; experiment < EXPERIMENT_COUNT; experiment++)
        if (strcmp(cuda_experiments[experiment].name, name) == 0)
            wanted_fatbin = cuda_experiments[experiment].fatbin;
    if (!wanted_fatbin)
        return error_set(error, ERROR_BAD_VALUE, "%s is no experiment; name one, or tuned", name);
    real_driver = context->driver;
    context->driver.cuModuleLoadData = load_only_wanted;
    return true;
}

bool experiment_start(Context *context, const Model *model, ModelOptions options, const char *name,
                      GpuChoice *choice, Error *error) {
    *choice = (GpuChoice){0};
    bool is_tuned = strcmp(name, "tuned") == 0;
    options.experiments = is_tuned ? EXPERIMENTS_AUTO : EXPERIMENTS_ALWAYS;
    if (!is_tuned && !refuse_all_but(context, name, error))
        return false;

    Probes baseline;
    bool ok = gpu_probing_baseline(model, &baseline, error);
    if (ok)
        ok = gpu_selection_choose(model, &options, &baseline, choice, error);
    probes_clear(&baseline);
    if (!ok || !is_tuned || choice->step_down.code == ERROR_NONE)
        return ok;

    /* A tile or a library that tuning found wrong. */
    *error = choice->step_down;
    return false;
}
