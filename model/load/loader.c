#include "model/load/loader.h"

#include "model/check/confirm.h"
#include "model/check/fixed_batch.h"
#include "model/check/folding_check.h"
#include "model/check/head_test.h"
#include "model/load/board_fit.h"
#include "model/load/builtin/builtin.h"
#include "model/load/cpu_selection.h"
#include "model/load/formats.h"
#include "model/roles/assign.h"
#include "model/roles/extras.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_RECORD_BYTES = 64 << 20 };
static const double max_multiply_adds = 1e12;

typedef struct {
    Model *model;
    const char *path;
    Sources *sources;
    Manifest manifest;
    Imported imported;
    Imported original; /* the graph as it was exported, if its batch was fixed above 1 */
} Loading;

char *model_name_of(const char *path) {
    const char *slash = strrchr(path, '/');
    char *name = text_copy(slash ? slash + 1 : path);
    if (name)
        name[format_stem_length(name)] = '\0';
    return name;
}

bool model_file_exists(const char *path) {
    return builtin_file(path) || file_exists(path);
}

static bool build_one_position(Loading *loading, const Importer *importer, const void *file, Error *error) {
    Model *model = loading->model;
    const Manifest *manifest = &loading->manifest;
    if (!importer->build(file, manifest, 0, &loading->imported, &model->notes, error))
        return false;
    model->fixed_batch = fixed_batch_of(&loading->imported, manifest);
    if (model->fixed_batch == 0)
        return true;

    loading->original = loading->imported;
    loading->imported = (Imported){0};
    model->notes.count = 0; /* the second build makes its notes again */
    if (!importer->build(file, manifest, model->fixed_batch, &loading->imported, &model->notes, error)) {
        fixed_batch_explain(model->fixed_batch, error);
        return false;
    }
    return true;
}

/* The user's sections replace those of the file's own manifest, except that a board only adds its keys. */
static bool adopt_description(Loading *loading, json_t *description, Error *error) {
    json_t *users = loading->manifest.json;
    json_t *board = json_incref(json_object_get(description, "board"));
    bool is_merged = description && (!users || json_object_update(description, users) == 0);
    if (is_merged && json_is_object(json_object_get(users, "board")))
        is_merged = json_object_update_missing(json_object_get(description, "board"), board) == 0;
    json_decref(board);
    manifest_clear(&loading->manifest);
    if (is_merged)
        return manifest_from_json(description, &loading->manifest, error);
    json_decref(description);
    return error_no_memory(error);
}

/* Takes the file. */
static bool keep_recipe(const Loading *loading, const Importer *importer, void *file,
                        const ModelOptions *options, Error *error) {
    Recipe *recipe = malloc(sizeof *recipe);
    if (!recipe) {
        importer->close(file);
        return error_no_memory(error);
    }
    *recipe = (Recipe){.importer = importer,
                       .file = file,
                       .manifest = json_incref(loading->manifest.json),
                       .options = *options};
    pthread_mutex_init(&recipe->other_sizes.lock, NULL);
    loading->model->recipe = recipe;
    return true;
}

/* If it can, it closes the file before any weights are packed, so that they are not in memory three times. */
static bool import_file(Loading *loading, const ModelOptions *options, Error *error) {
    const Importer *importer = format_importer(loading->path);
    void *file = importer->open(loading->path, loading->sources, error);
    if (!file)
        return false;
    const Importer *special = importer->hand_over ? importer->hand_over(file, &loading->manifest) : NULL;
    if (special)
        importer = special;
    bool ok = true;
    if (importer->describe)
        ok = adopt_description(loading, importer->describe(file), error);
    if (ok)
        ok = build_one_position(loading, importer, file, error);
    if (ok && importer->takes_any_board)
        return keep_recipe(loading, importer, file, options, error);
    importer->close(file);
    return ok;
}

/* Gives the model its graph, and the meaning of that graph's inputs and outputs. */
static bool interpret(Loading *loading, Error *error) {
    Model *model = loading->model;
    if (!roles_assign(&loading->imported, &loading->manifest, &model->roles, &model->notes, error))
        return false;
    model->graph = loading->imported.graph;
    loading->imported.graph = NULL;
    if (!board_fit(&loading->manifest, model->graph, &model->roles, &model->board, &model->notes, error))
        return false;
    return extras_assign(&loading->manifest, model->graph, model->board, &model->roles, error);
}

/* What was read from a file that changed meanwhile may be part old and part new. */
static bool check_unchanged(const Sources *sources, Error *error) {
    if (sources_stamp_now(sources) != sources_stamp_then(sources))
        return error_set(
            error, ERROR_BAD_MODEL,
            "changed while it was read; write it under another name, and rename it when it is whole");
    return true;
}

static bool check_size(const Graph *graph, Error *error) {
    size_t record_bytes = record_input_bytes(graph) + record_output_bytes(graph, ALL_RESULTS);
    if (record_bytes > MAX_RECORD_BYTES)
        return error_set(error, ERROR_BAD_MODEL,
                         "one position's inputs and outputs are too large: %zu MB, and the limit is %d MB",
                         record_bytes >> 20, MAX_RECORD_BYTES >> 20);
    double multiply_adds = graph_multiply_adds(graph);
    if (multiply_adds > max_multiply_adds)
        return error_set(error, ERROR_BAD_MODEL,
                         "is too large: one position takes %.3g multiply-adds, and the limit is %.0g",
                         multiply_adds, max_multiply_adds);
    return true;
}

/* From the imported graph to a model that is checked and ready. */
static bool assemble(Loading *loading, const ModelOptions *options, Error *error) {
    Model *model = loading->model;
    if (!folding_check(loading->imported.graph, error))
        return false;
    if (!interpret(loading, error))
        return false;
    if (loading->sources && !check_unchanged(loading->sources, error))
        return false;
    if (!check_size(model->graph, error))
        return false;
    if (!selection_start_engine(model, options, error))
        return false;
    if (model->fixed_batch > 0) {
        if (!fixed_batch_check(model, &loading->original, error))
            return false;
    }
    if (!confirm_roles(model, error))
        return false;
    return head_test_run(model, error);
}

static bool load_network(Loading *loading, const ModelOptions *options, Error *error) {
    if (!import_file(loading, options, error))
        return false;
    return assemble(loading, options, error);
}

static bool load(Loading *loading, const ModelOptions *options, Error *error) {
    const char *path = loading->path;
    loading->model->name = model_name_of(path);
    if (!loading->model->name)
        return error_no_memory(error);
    loading->model->is_onnx = format_is_onnx(path);
    sources_use_embedded(loading->sources, builtin_file);
    if (!sources_add_file(loading->sources, path, error))
        return false;
    /* A manifest's errors name the manifest, and all the others name the network's file. */
    if (!manifest_read(path, format_stem_length(path), loading->sources, &loading->manifest, error))
        return false;
    if (!load_network(loading, options, error)) {
        error_prefix(error, "%s: ", path);
        return false;
    }
    sources_version(loading->sources, loading->model->version);
    return true;
}

static bool start_loading(Loading *loading, Error *error) {
    loading->model = calloc(1, sizeof *loading->model);
    if (!loading->model)
        return error_no_memory(error);
    loading->model->references = 1;
    return true;
}

static Model *finish_loading(Loading *loading, bool succeeded) {
    manifest_clear(&loading->manifest);
    imported_clear(&loading->imported);
    imported_clear(&loading->original);
    if (succeeded)
        return loading->model;
    model_release(loading->model);
    return NULL;
}

Model *model_load(const char *path, const ModelOptions *options, Sources *sources, Error *error) {
    Loading loading = {.path = path, .sources = sources};
    if (!start_loading(&loading, error))
        return NULL;
    bool ok = load(&loading, options, error);
    return finish_loading(&loading, ok);
}

/* NULL without memory. */
static json_t *resized_manifest(const json_t *original, BoardSize size) {
    json_t *manifest = json_deep_copy(original);
    json_t *sides = json_pack("{s:i, s:i}", "rows", size.rows, "columns", size.columns);
    if (json_object_update_new(json_object_get(manifest, "board"), sides) == 0)
        return manifest;
    json_decref(manifest);
    return NULL;
}

static bool load_size(Loading *loading, const Model *original, BoardSize size, Error *error) {
    const Recipe *recipe = original->recipe;
    loading->model->name = strdup(original->name);
    if (!loading->model->name)
        return error_no_memory(error);
    memcpy(loading->model->version, original->version, sizeof original->version);
    if (!manifest_from_json(resized_manifest(recipe->manifest, size), &loading->manifest, error))
        return false;
    if (!build_one_position(loading, recipe->importer, recipe->file, error))
        return false;
    return assemble(loading, &recipe->options, error);
}

Model *model_load_size(const Model *model, BoardSize size, Error *error) {
    Loading loading = {0};
    if (!start_loading(&loading, error))
        return NULL;
    bool ok = load_size(&loading, model, size, error);
    return finish_loading(&loading, ok);
}
