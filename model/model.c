#include "model/model.h"

#include <stdlib.h>

Model *model_retain(Model *model) {
    atomic_fetch_add(&model->references, 1);
    return model;
}

static void recipe_destroy(Recipe *recipe) {
    if (!recipe)
        return;
    for (int i = 0; i < recipe->other_sizes.count; i++)
        model_release(recipe->other_sizes.models[i]);
    pthread_mutex_destroy(&recipe->other_sizes.lock);
    recipe->importer->close(recipe->file);
    json_decref(recipe->manifest);
    free(recipe);
}

void model_release(Model *model) {
    if (!model)
        return;
    int others = atomic_fetch_sub(&model->references, 1) - 1;
    if (others > 0)
        return;
    if (model->placement)
        model->destroy_placement(model->placement);
    recipe_destroy(model->recipe);
    engine_stop(&model->engine);
    plan_destroy(model->plan);
    graph_destroy(model->graph);
    board_destroy(model->board);
    free(model->example);
    free(model->fallback_reason);
    free(model->name);
    free(model);
}
