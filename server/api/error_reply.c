#include "server/api/error_reply.h"

#include "base/integers.h"

static const struct {
    const char *name;
    unsigned status;
} error_codes[] = {
    [ERROR_NONE] = {"none", 200},
    [ERROR_BAD_JSON] = {"bad_json", 400},
    [ERROR_UNKNOWN_FIELD] = {"unknown_field", 400},
    [ERROR_MISSING_FIELD] = {"missing_field", 400},
    [ERROR_CONFLICTING_FIELDS] = {"conflicting_fields", 400},
    [ERROR_BAD_TYPE] = {"bad_type", 400},
    [ERROR_BAD_SHAPE] = {"bad_shape", 400},
    [ERROR_BAD_NUMBER] = {"bad_number", 400},
    [ERROR_BAD_INDEX] = {"bad_index", 400},
    [ERROR_BAD_VALUE] = {"bad_value", 400},
    [ERROR_UNAUTHORIZED] = {"unauthorized", 401},
    [ERROR_FORBIDDEN] = {"forbidden", 403},
    [ERROR_NO_ROUTE] = {"no_route", 404},
    [ERROR_NO_MODEL] = {"no_model", 404},
    [ERROR_BAD_METHOD] = {"bad_method", 405},
    [ERROR_VERSION_GONE] = {"version_gone", 409},
    [ERROR_TOO_LARGE] = {"too_large", 413},
    [ERROR_RATE_LIMITED] = {"rate_limited", 429},
    [ERROR_NOT_FINITE] = {"not_finite", 422},
    [ERROR_BAD_MODEL] = {"bad_model", 422},
    [ERROR_LOADING] = {"loading", 503},
    [ERROR_DRAINING] = {"draining", 503},
    [ERROR_QUEUE_FULL] = {"queue_full", 503},
    [ERROR_NO_MEMORY] = {"no_memory", 503},
    [ERROR_BACKEND] = {"backend_failed", 503},
    [ERROR_TIMEOUT] = {"timeout", 504},
    [ERROR_SYSTEM] = {"internal", 500},
};
_Static_assert(COUNT_OF(error_codes) == ERROR_CODE_COUNT, "one row for each code");

unsigned reply_status(ErrorCode code) {
    return error_codes[code].status;
}

void reply_write_error(const Error *error, TextBuffer *out) {
    out->length = 0;
    out->failed = false;
    json_t *index = error->has_index ? json_integer(error->index) : NULL;
    buffer_json(out, json_pack("{s:{s:s, s:o*, s:s}}", "error", "code", error_codes[error->code].name,
                               "index", index, "message", error->message));
    buffer_text(out, "\n");
}
