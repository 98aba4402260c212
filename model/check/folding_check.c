#include "model/check/folding_check.h"

#include "model/backends/baseline/baseline.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The two sides differ only in that one takes functions such as exp and erf in double. */
static const double relative_tolerance = 1e-4;
static const double absolute_tolerance = 1e-6;

static bool floats_agree(float expected, float got) {
    if (expected == got || (isnan(expected) && isnan(got)))
        return true;
    double allowed = relative_tolerance * fabsf(expected) + absolute_tolerance;
    return isfinite(expected) && fabs((double)expected - got) <= allowed;
}

static bool constant_agrees(const Tensor *tensor, const void *expected) {
    if (tensor->type != TYPE_FLOAT)
        return memcmp(expected, tensor->data, (size_t)tensor_bytes(tensor)) == 0;
    int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < count; i++)
        if (!floats_agree(((const float *)expected)[i], ((const float *)tensor->data)[i]))
            return false;
    return true;
}

/* `in` has room for the operands' views, and `expected` for the tensor. */
static bool compare_constant(const Tensor *tensor, View *in, void *expected, Error *error) {
    for (int i = 0; i < tensor->folded_operand_count; i++)
        if (tensor->operands[i])
            in[i] = tensor_view(tensor->operands[i], tensor->operands[i]->data);
    View out = tensor_view(tensor, expected);
    if (baseline_compute(&tensor->op, &out, in, tensor->folded_operand_count, NULL) == NOT_COMPUTED_NO_MEMORY)
        return error_no_memory(error);

    if (constant_agrees(tensor, expected))
        return true;
    return error_set(error, ERROR_BACKEND,
                     "a constant that was computed at load, by \"%s\" in node \"%s\", differs from the "
                     "baseline's. The fault is boardeval's, not the file's; please report it",
                     operation_name(&tensor->op), tensor->label);
}

static bool check_constant(const Tensor *tensor, Error *error) {
    View *in = calloc((size_t)tensor->folded_operand_count, sizeof *in);
    void *expected = malloc((size_t)tensor_bytes(tensor));
    bool ok = false;
    if (in && expected)
        ok = compare_constant(tensor, in, expected, error);
    else
        ok = error_no_memory(error);
    free(in);
    free(expected);
    return ok;
}

bool folding_check(const Graph *graph, Error *error) {
    for (int i = 0; i < graph->tensor_count; i++) {
        const Tensor *tensor = graph->tensors[i];
        if (tensor->folded_operand_count == 0 || tensor_count(tensor) == 0)
            continue;
        if (!check_constant(tensor, error))
            return false;
    }
    return true;
}
