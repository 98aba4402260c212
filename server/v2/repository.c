#include "server/v2/repository.h"

#include "base/json_fields.h"
#include "server/v2/metadata.h"

/* To pass over an uploaded model, and load the one on the disk, would be to answer another question. */
static bool check_parameters(json_t *parameters, Error *error) {
    if (parameters && !json_is_object(parameters))
        return field_is_wrong("", "parameters", parameters, "an object", error);
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach(parameters, key, value) {
        if (strcmp(key, "config") == 0 || strncmp(key, "file:", strlen("file:")) == 0)
            return error_set(
                error, ERROR_BAD_VALUE,
                "parameters has \"%.100s\", but this server loads only from its own folders; put "
                "the model and its manifest there",
                key);
    }
    return true;
}

static bool read_fields(const json_t *root, IndexScope *scope, Error *error) {
    if (!json_is_object(root))
        return error_set(error, ERROR_BAD_TYPE, "the body is %s; expected an object, or nothing",
                         json_kind_text(root));
    const json_t *ready = json_field(root, "ready");
    if (ready && !json_is_boolean(ready))
        return field_is_wrong("", "ready", ready, "true or false", error);
    if (json_is_true(ready))
        *scope = INDEX_READY;
    return check_parameters(json_field(root, "parameters"), error);
}

bool repository_read_request(const TextBuffer *text, MemoryLimit limit, IndexScope *scope, Error *error) {
    *scope = INDEX_ALL;
    if (text->length == 0)
        return true;
    Body body;
    bool ok = body_parse(&body, text->data, text->length, limit, error);
    if (ok)
        ok = read_fields(body.root, scope, error);
    body_clear(&body);
    return ok;
}

typedef struct {
    json_t *list;
    IndexScope scope;
} Index;

/* A model whose newer file has failed gets two entries. */
static void add_entries(void *context, const char *name, const Model *model, const char *failure) {
    Index *index = context;
    if (model)
        json_array_append_new(index->list,
                              json_pack("{s:s, s:s, s:s, s:s}", "name", name, "version",
                                        metadata_version(model).text, "state", "READY", "reason", ""));
    if (index->scope == INDEX_ALL && (failure || !model))
        json_array_append_new(index->list, json_pack("{s:s, s:s, s:s}", "name", name, "state", "UNAVAILABLE",
                                                     "reason", failure ? failure : "unloaded"));
}

json_t *repository_index(Registry *registry, IndexScope scope) {
    Index index = {json_array(), scope};
    registry_each(registry, add_entries, &index);
    return index.list;
}
