#include "server/models/model_argument.h"

#include "model/load/builtin/builtin.h"
#include "model/load/loader.h"

#include <string.h>

static const char *resolve_builtin(const char *path) {
    if (strcmp(path, BUILTIN_MODEL_NAME) == 0 && !model_file_exists(path))
        return BUILTIN_MODEL_PATH;
    return path;
}

ModelArgument model_argument_read(const char *text) {
    ModelArgument argument = {.path = resolve_builtin(text)};
    size_t name_length = strcspn(text, "=/");
    bool has_name = text[name_length] == '=' && name_length > 0 && name_length <= NAME_MAX;
    if (!has_name || model_file_exists(text))
        return argument;

    /* If neither exists, the error should quote all that was typed. */
    const char *path = resolve_builtin(text + name_length + 1);
    if (!model_file_exists(path))
        return argument;
    memcpy(argument.name, text, name_length);
    argument.path = path;
    return argument;
}
