#include "server/models/registry.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct Entry {
    char *name, *failure;
    Model *model;
    struct Entry *next;
} Entry;

struct Registry {
    pthread_mutex_t lock;
    Entry *entries; /* sorted by name */
    const char *default_name;
};

Registry *registry_create(const char *default_name) {
    Registry *registry = calloc(1, sizeof *registry);
    if (registry) {
        pthread_mutex_init(&registry->lock, NULL);
        registry->default_name = default_name;
    }
    return registry;
}

void registry_destroy(Registry *registry) {
    if (!registry)
        return;
    while (registry->entries)
        registry_remove(registry, registry->entries->name);
    pthread_mutex_destroy(&registry->lock);
    free(registry);
}

/* The link to the entry of that name, or to where it would go. */
static Entry **link_to(Registry *registry, const char *name) {
    Entry **link = &registry->entries;
    while (*link && strcmp((*link)->name, name) < 0)
        link = &(*link)->next;
    return link;
}

static Entry *find(Registry *registry, const char *name) {
    Entry *entry = *link_to(registry, name);
    return entry && strcmp(entry->name, name) == 0 ? entry : NULL;
}

static Entry *find_or_add(Registry *registry, const char *name) {
    Entry *entry = find(registry, name);
    if (entry)
        return entry;
    entry = calloc(1, sizeof *entry);
    if (!entry)
        return NULL;
    entry->name = strdup(name);
    if (!entry->name) {
        free(entry);
        return NULL;
    }

    Entry **link = link_to(registry, name);
    entry->next = *link;
    *link = entry;
    return entry;
}

bool registry_put(Registry *registry, Model *model) {
    pthread_mutex_lock(&registry->lock);
    Entry *entry = find_or_add(registry, model->name);
    Model *unneeded = entry ? entry->model : model;
    if (entry) {
        entry->model = model;
        free(entry->failure);
        entry->failure = NULL;
    }
    pthread_mutex_unlock(&registry->lock);
    model_release(unneeded);
    return entry != NULL;
}

void registry_put_failure(Registry *registry, const char *name, const char *message) {
    pthread_mutex_lock(&registry->lock);
    Entry *entry = find_or_add(registry, name);
    if (entry) {
        free(entry->failure);
        entry->failure = strdup(message);
    }
    pthread_mutex_unlock(&registry->lock);
}

void registry_put_name(Registry *registry, const char *name) {
    pthread_mutex_lock(&registry->lock);
    find_or_add(registry, name);
    pthread_mutex_unlock(&registry->lock);
}

void registry_unload(Registry *registry, const char *name) {
    pthread_mutex_lock(&registry->lock);
    Entry *entry = find_or_add(registry, name);
    Model *model = NULL;
    if (entry) {
        model = entry->model;
        entry->model = NULL;
        free(entry->failure);
        entry->failure = NULL;
    }
    pthread_mutex_unlock(&registry->lock);
    model_release(model);
}

bool registry_serves(Registry *registry, const char *name) {
    pthread_mutex_lock(&registry->lock);
    const Entry *entry = find(registry, name);
    bool serves = entry && entry->model;
    pthread_mutex_unlock(&registry->lock);
    return serves;
}

void registry_remove(Registry *registry, const char *name) {
    pthread_mutex_lock(&registry->lock);
    Entry *entry = find(registry, name);
    if (entry)
        *link_to(registry, name) = entry->next;
    pthread_mutex_unlock(&registry->lock);
    if (!entry)
        return;
    model_release(entry->model);
    free(entry->name);
    free(entry->failure);
    free(entry);
}

static int count_models(const Registry *registry) {
    int count = 0;
    for (const Entry *entry = registry->entries; entry; entry = entry->next)
        if (entry->model)
            count++;
    return count;
}

/* Counts only the entries that have a model. NULL past the last. */
static const Entry *serving_entry_at(const Registry *registry, int index) {
    int passed = 0;
    for (const Entry *entry = registry->entries; entry; entry = entry->next) {
        if (!entry->model)
            continue;
        if (passed == index)
            return entry;
        passed++;
    }
    return NULL;
}

static void explain_missing(const Registry *registry, const char *name, const Entry *entry, Error *error) {
    Suggestion suggestion = {.word = name ? name : ""};
    for (const Entry *other = registry->entries; other; other = other->next)
        if (other->model)
            suggestion_consider(&suggestion, other->name);
    if (entry && entry->failure)
        error_format(error, ERROR_NO_MODEL, "the model \"%s\" did not load: %s", entry->name, entry->failure);
    else if (entry)
        error_format(error, ERROR_NO_MODEL,
                     "the model \"%s\" is not loaded; POST /v2/repository/models/%s/load", entry->name,
                     entry->name);
    else if (!suggestion.known[0])
        error_format(error, ERROR_NO_MODEL, "no model is loaded; put an ONNX file in the served folder");
    else if (name)
        error_format(error, ERROR_NO_MODEL, "there is no model \"%.100s\"; %s", name,
                     suggestion_advice(&suggestion));
    else
        error_format(error, ERROR_MISSING_FIELD,
                     "model is missing, and several are loaded; name one of: %s. Or start the server with "
                     "--default-model",
                     suggestion.known);
}

/* NULL unless exactly one of the models is an ONNX file outside a folder of versions. */
static const Entry *lone_onnx_entry(const Registry *registry) {
    const Entry *found = NULL;
    for (const Entry *entry = registry->entries; entry; entry = entry->next) {
        if (!entry->model || !entry->model->is_onnx || entry->model->version_number > 0)
            continue;
        if (found)
            return NULL;
        found = entry;
    }
    return found;
}

Model *registry_find(Registry *registry, const char *name, Error *error) {
    if (!name)
        name = registry->default_name;

    pthread_mutex_lock(&registry->lock);
    const Entry *entry = NULL;
    if (name)
        entry = find(registry, name);
    else if (count_models(registry) == 1)
        entry = serving_entry_at(registry, 0);
    else
        entry = lone_onnx_entry(registry);

    Model *model = NULL;
    if (entry && entry->model)
        model = model_retain(entry->model);
    else
        explain_missing(registry, name, entry, error);
    pthread_mutex_unlock(&registry->lock);
    return model;
}

void registry_each(Registry *registry, RegistryVisitor visit, void *context) {
    pthread_mutex_lock(&registry->lock);
    for (const Entry *entry = registry->entries; entry; entry = entry->next)
        visit(context, entry->name, entry->model, entry->failure);
    pthread_mutex_unlock(&registry->lock);
}

int registry_model_count(Registry *registry) {
    pthread_mutex_lock(&registry->lock);
    int count = count_models(registry);
    pthread_mutex_unlock(&registry->lock);
    return count;
}

Model *registry_model_at(Registry *registry, int index) {
    Model *model = NULL;
    pthread_mutex_lock(&registry->lock);
    const Entry *entry = serving_entry_at(registry, index);
    if (entry)
        model = model_retain(entry->model);
    pthread_mutex_unlock(&registry->lock);
    return model;
}
