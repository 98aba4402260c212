#include "model/backends/cuda/gpu/modules.h"

static bool find_functions(Context *context, Experiment experiment, CUmodule module, Error *error) {
    int shared_bytes = 0;
    if (!CUDA(cuDeviceGetAttribute, &shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
              context->device))
        return false;
    context->max_shared_bytes = shared_bytes;

    for (KernelId id = 0; id < KERNEL_COUNT; id++) {
        if (cuda_kernels[id].experiment != experiment)
            continue;
        if (!CUDA(cuModuleGetFunction, &context->functions[id], module, cuda_kernels[id].name))
            return false;
        if (!CUDA(cuFuncSetAttribute, context->functions[id], CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                  shared_bytes))
            return false;
    }
    return true;
}

static bool load(Context *context, Experiment experiment, Error *error) {
    if (context->experiments[experiment])
        return true;
    CUmodule module = NULL;
    if (!CUDA(cuModuleLoadData, &module, cuda_experiments[experiment].fatbin))
        return false;
    if (!find_functions(context, experiment, module, error)) {
        CUDA_QUIETLY(cuModuleUnload, module);
        return false;
    }
    context->experiments[experiment] = module;
    return true;
}

bool modules_load(Context *context, Experiment experiment, Error *error) {
    if (!context_enter(context, error))
        return false;
    pthread_mutex_lock(&context->setup_lock);
    bool ok = load(context, experiment, error);
    pthread_mutex_unlock(&context->setup_lock);
    return ok;
}
