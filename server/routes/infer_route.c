#include "server/routes/infer_route.h"

#include "server/routes/waiting.h"
#include "server/v2/inference.h"
#include "server/v2/metadata.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JSON_LENGTH_HEADER "Inference-Header-Content-Length"

typedef struct {
    Waiting waiting;
    Inference inference;
    char json_length[24]; /* the value of that header in the answer */
} InferCall;

Model *service_find_model(Service *service, const PathParts *parts, Error *error) {
    Model *model = registry_find(service->registry, parts->name, error);
    if (!model)
        return NULL;
    const char *version = parts->version;
    VersionText serving = metadata_version(model);
    const char *number = model->version_number > 0 ? serving.text : "1";
    if (!version[0] || strcmp(version, number) == 0 || strcmp(version, model->version) == 0)
        return model;
    error_format(error, ERROR_NO_MODEL, "%s has no version \"%.40s\"; it is at \"%s\"", model->name, version,
                 serving.text);
    model_release(model);
    return NULL;
}

static void clear(Waiting *waiting) {
    inference_clear(&((InferCall *)waiting)->inference);
}

static bool write_answer(InferCall *call, Error *error) {
    Exchange *exchange = call->waiting.exchange;
    if (!job_succeeded(call->inference.job, error))
        return false;
    size_t json_bytes = 0;
    if (!inference_write(&call->inference, &exchange->reply, &json_bytes, error))
        return false;
    if (json_bytes > 0) {
        snprintf(call->json_length, sizeof call->json_length, "%zu", json_bytes);
        exchange_add_header(exchange, JSON_LENGTH_HEADER, call->json_length);
        exchange->content_type = "application/octet-stream";
    }
    return true;
}

static void resume(Waiting *waiting) {
    Error error;
    bool ok = write_answer((InferCall *)waiting, &error);
    waiting_conclude(waiting, ok ? NULL : &error);
}

static bool find_json_length(const Exchange *exchange, size_t *length, Error *error) {
    const char *text = exchange_header(exchange, JSON_LENGTH_HEADER);
    if (!text) {
        *length = exchange->body.length;
        return true;
    }
    char *end = NULL;
    *length = strtoull(text, &end, 10);
    if (end == text || *end != '\0' || *length > exchange->body.length)
        return error_set(error, ERROR_BAD_VALUE,
                         JSON_LENGTH_HEADER " is \"%.40s\"; expected the length of the JSON, at most %zu",
                         text, exchange->body.length);
    if (*length == 0)
        return error_set(
            error, ERROR_BAD_JSON,
            JSON_LENGTH_HEADER
            " is 0, but this server takes no raw tensor alone; put the JSON that describes it first");
    return true;
}

/* For a body that could not be read. Its syntax error would point at the first byte of a tensor. */
static void explain_binary_body(const Exchange *exchange, Error *error) {
    const TextBuffer *body = &exchange->body;
    if (error->code != ERROR_BAD_JSON || exchange_header(exchange, JSON_LENGTH_HEADER) ||
        text_is_utf16(body->data, body->length))
        return;
    if (strstr(body->data, "\"binary_data_size\"") || strlen(body->data) < body->length)
        error_format(error, ERROR_BAD_JSON,
                     "the body seems to have binary data, but no header says where its JSON ends; "
                     "send " JSON_LENGTH_HEADER
                     " with the JSON's length in bytes, and see that any proxy passes it");
}

static bool read_inference(InferCall *call, Error *error) {
    Exchange *exchange = call->waiting.exchange;
    size_t json_bytes = 0;
    if (!find_json_length(exchange, &json_bytes, error))
        return false;
    Model *model = service_find_model(call->waiting.service, &exchange->parts, error);
    if (!model)
        return false;
    waiting_set_subject(&call->waiting, model);
    RequestScope scope = waiting_scope(&call->waiting);
    if (!inference_parse(&call->inference, model, &exchange->body, json_bytes, &scope, error)) {
        explain_binary_body(exchange, error);
        return false;
    }
    return true;
}

Handled post_infer(Service *service, Exchange *exchange) {
    InferCall *call = waiting_create(
        sizeof *call, (Waiting){.service = service, .exchange = exchange, .resume = resume, .clear = clear});
    if (!call)
        return EXCHANGE_ANSWERED;
    Error error;
    if (!read_inference(call, &error))
        return waiting_conclude(&call->waiting, &error);
    return waiting_submit(&call->waiting, call->inference.job, 0);
}
