/* The models being served, by name. Any thread may call in. A swap is atomic: a request holds the
 * version that it found until it is answered. */
#pragma once

#include "model/model.h"

typedef struct Registry Registry;

/* `default_name` may be NULL, and is borrowed. */
Registry *registry_create(const char *default_name);
void registry_destroy(Registry *registry);

/* Takes the reference to `model`, in place of any of the same name. */
bool registry_put(Registry *registry, Model *model);

/* Records why the name's last load failed. A model that already serves under it stays. */
void registry_put_failure(Registry *registry, const char *name, const char *message);

/* Lists the name, with no model if it had none. */
void registry_put_name(Registry *registry, const char *name);

/* Keeps the name alone. */
void registry_unload(Registry *registry, const char *name);
void registry_remove(Registry *registry, const char *name);

bool registry_serves(Registry *registry, const char *name);

/* Returns a reference. With no name it gives the default model, or the only one. */
Model *registry_find(Registry *registry, const char *name, Error *error);

/* Calls `visit` for each name in order, under the registry's lock. `model`, `failure` or both may be
 * NULL. */
typedef void (*RegistryVisitor)(void *context, const char *name, const Model *model, const char *failure);
void registry_each(Registry *registry, RegistryVisitor visit, void *context);

int registry_model_count(Registry *registry);

/* A reference to the model at that place in the order, or NULL past the last. */
Model *registry_model_at(Registry *registry, int index);
