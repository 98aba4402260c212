#include "evaluator/answer.h"
#include "server/json/numbers.h"
#include "server/v2/datatypes.h"
#include "server/v2/inference.h"
#include "server/v2/metadata.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const void *result_of(const Inference *inference, int64_t row, int result) {
    Answer answer = job_answer(inference->job, row);
    return answer_result(&answer, result);
}

/* Minus infinity is how a network masks a logit. Binary data can carry it, and JSON cannot. */
static bool check_numbers(const Inference *inference, const RequestedOutput *output, Error *error) {
    const Port *port = &inference->model->graph->results.items[output->result];
    int64_t count = port->tensor->type == TYPE_FLOAT ? tensor_count(port->tensor) : 0;
    for (int64_t position = 0; position < inference->count; position++) {
        const float *numbers = result_of(inference, position, output->result);
        Answer answer = job_answer(inference->job, position);
        if (answer_has_bad_index(&answer))
            return error_set(error, ERROR_BAD_INDEX,
                             "row %" PRId64 " holds an index that is out of range for a table inside %s",
                             position, inference->model->name);
        for (int64_t i = 0; i < count; i++)
            if (!isfinite(numbers[i]) && !(output->is_binary && numbers[i] == -INFINITY))
                return error_set(error, ERROR_NOT_FINITE,
                                 "the network's output \"%s\" is %g in row %" PRId64 "%s", port->name,
                                 numbers[i], position,
                                 numbers[i] == -INFINITY ? "; ask for it as binary data" : "");
    }
    return true;
}

/* Returns the end of what it wrote. */
static char *write_number(char *to, DataType type, const void *data, int64_t index) {
    if (type == TYPE_FLOAT)
        return number_write_float(to, ((const float *)data)[index]);
    int64_t integer = ((const int64_t *)data)[index];
    if (type == TYPE_BOOL)
        return stpcpy(to, integer ? "true" : "false");
    return number_write_integer(to, integer, type);
}

static void write_numbers(const Inference *inference, const Tensor *tensor, int result, TextBuffer *out) {
    buffer_text(out, "[");
    for (int64_t position = 0; position < inference->count; position++) {
        const void *data = result_of(inference, position, result);
        for (int64_t i = 0; i < tensor_count(tensor); i++) {
            char *to = buffer_reserve(out, NUMBER_MAX_CHARS + 1);
            if (!to)
                return;
            if (position > 0 || i > 0)
                *to++ = ',';
            buffer_commit(out, write_number(to, tensor->type, data, i));
        }
    }
    buffer_text(out, "]");
}

static void write_output(const Inference *inference, const RequestedOutput *output, TextBuffer *out) {
    const Port *port = &inference->model->graph->results.items[output->result];
    const Datatype *datatype = datatype_of(port->tensor->type);
    int64_t dims[VIEW_MAX_RANK + 1] = {inference->count};
    memcpy(dims + 1, port->shape.dims, sizeof port->shape.dims);
    buffer_text(out, "{\"name\":");
    buffer_string(out, port->name);
    buffer_text(out, ",\"datatype\":");
    buffer_string(out, datatype->name);
    buffer_text(out, ",\"shape\":");
    if (inference->has_batch_axis)
        buffer_list(out, TYPE_INT64, dims, port->shape.rank + 1);
    else
        buffer_list(out, TYPE_INT64, port->shape.dims, port->shape.rank);
    if (output->is_binary) {
        char text[80];
        snprintf(text, sizeof text, ",\"parameters\":{\"binary_data_size\":%" PRId64 "}",
                 inference->count * tensor_count(port->tensor) * datatype->bytes);
        buffer_text(out, text);
    } else {
        buffer_text(out, ",\"data\":");
        write_numbers(inference, port->tensor, output->result, out);
    }
    buffer_text(out, "}");
}

static void write_binary(const Inference *inference, int result, TextBuffer *out) {
    const Tensor *tensor = inference->model->graph->results.items[result].tensor;
    for (int64_t position = 0; position < inference->count; position++) {
        char *to = buffer_reserve(out, (size_t)tensor_bytes(tensor));
        if (to)
            buffer_commit(out, datatype_encode(tensor->type, result_of(inference, position, result),
                                               tensor_count(tensor), to));
    }
}

bool inference_write(const Inference *inference, TextBuffer *out, size_t *json_bytes, Error *error) {
    buffer_text(out, "{\"model_name\":");
    buffer_string(out, inference->model->name);
    buffer_text(out, ",\"model_version\":");
    buffer_string(out, metadata_version(inference->model).text);
    if (inference->id) {
        buffer_text(out, ",\"id\":");
        buffer_json(out, json_incref(inference->id));
    }
    buffer_text(out, ",\"outputs\":[");
    for (int i = 0; i < inference->output_count; i++) {
        if (!check_numbers(inference, &inference->outputs[i], error))
            return false;
        buffer_text(out, i ? "," : "");
        write_output(inference, &inference->outputs[i], out);
    }
    buffer_text(out, "]}");
    size_t length = out->length;
    *json_bytes = 0;
    for (int i = 0; i < inference->output_count; i++)
        if (inference->outputs[i].is_binary) {
            *json_bytes = length;
            write_binary(inference, inference->outputs[i].result, out);
        }
    if (out->failed)
        return error_no_memory(error);
    return true;
}
