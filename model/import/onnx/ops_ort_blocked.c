/* What ONNX Runtime's highest level of optimisation makes of convolutions, in the domain
 * com.microsoft.nchwc. An image keeps the shape [N, C, H, W], with C padded to whole blocks, but its
 * elements lie as [N, C / block, H, W, block]. Each operator here undoes that order and then
 * restores it, and between neighbours the two cancel. */
#include "base/integers.h"
#include "model/import/onnx/fused_activation.h"
#include "model/import/onnx/scope.h"

#include <string.h>

/* The vector width of the processor that saved the file. The file does not state it. */
enum { NARROW_BLOCK = 8, WIDE_BLOCK = 16 };

static bool is_blocked(const Onnx__Node *node) {
    return strcmp(node->domain, "com.microsoft.nchwc") == 0;
}

static bool is_blocked_operator(const Onnx__Node *node, const char *name) {
    return is_blocked(node) && strcmp(node->op_type, name) == 0;
}

/* NULL if the node is no convolution. */
static const int64_t *filter_dims(const Scope *scope, const Onnx__Node *node) {
    if (!is_blocked_operator(node, "Conv") || node->n_inputs < 2)
        return NULL;
    const Binding *filters = scope_find(scope, node->inputs[1]);
    return filters && filters->stored && filters->stored->n_dims == 4 ? filters->stored->dims : NULL;
}

/* The padded channels of the convolution that a node's first input comes from, or 0. */
static int64_t channels_made_for(const Scope *scope, const Onnx__Node *node) {
    enum { MAX_STEPS_BACK = 8 };
    for (int step = 0; step < MAX_STEPS_BACK && node->n_inputs > 0; step++) {
        const Binding *input = scope_find(scope, node->inputs[0]);
        if (!input || input->origin != FROM_NODE)
            return 0;
        node = scope->proto->nodes[input->node];
        if (filter_dims(scope, node))
            return filter_dims(scope, node)[0];
        if (is_blocked_operator(node, "ReorderInput") || strcmp(node->op_type, "Concat") == 0)
            return 0;
    }
    return 0;
}

/* The block that a node's padding gives away, or 0. */
static int64_t block_shown_by(const Scope *scope, const Onnx__Node *node) {
    const int64_t *filters = filter_dims(scope, node);
    if (filters &&
        (filters[0] % WIDE_BLOCK != 0 || (filters[1] > WIDE_BLOCK && filters[1] % WIDE_BLOCK != 0)))
        return NARROW_BLOCK;
    if (filters && filters[1] > NARROW_BLOCK &&
        filters[1] < WIDE_BLOCK) /* less than a block is left unpadded */
        return WIDE_BLOCK;

    if (!is_blocked_operator(node, "ReorderOutput"))
        return 0;
    for (size_t i = 0; i < node->n_attributes; i++) {
        int64_t channels = clamp_i64(node->attributes[i]->integer, 0, INT_MAX);
        if (strcmp(node->attributes[i]->name, "channels") == 0 &&
            channels_made_for(scope, node) >= channels + NARROW_BLOCK)
            return WIDE_BLOCK;
    }
    return 0;
}

static bool reads_blocked_image(const Scope *scope, const Onnx__Node *node) {
    for (size_t i = 0; i < node->n_inputs; i++) {
        const Binding *input = scope_find(scope, node->inputs[i]);
        if (!input || input->origin != FROM_NODE)
            continue;
        const Onnx__Node *source = scope->proto->nodes[input->node];
        if (is_blocked(source) && !is_blocked_operator(source, "ReorderOutput"))
            return true;
    }
    return false;
}

static bool has_inner_scope(const Scope *scope, const Onnx__Node *node) {
    for (size_t i = 0; i < node->n_attributes; i++)
        if (node->attributes[i]->has_graph)
            return true;
    return onnx_find_function(scope->import->weights.file, node) != NULL;
}

/* Pooling and upsampling treat each channel alone, so a file that blocks its images only for those
 * gives the same answer with either block. */
static bool either_block_will_do(const Scope *scope) {
    if (scope->depth > 0)
        return false;
    for (size_t i = 0; i < scope->proto->n_nodes; i++) {
        const Onnx__Node *node = scope->proto->nodes[i];
        if (is_blocked_operator(node, "Conv") || has_inner_scope(scope, node))
            return false;
        if (!is_blocked(node) && reads_blocked_image(scope, node))
            return false;
    }
    return true;
}

static int64_t channel_block(Lowering *node) {
    const Scope *scope = node->scope;
    Import *import = scope->import;
    if (build_failed(node->graph))
        return NARROW_BLOCK;
    for (size_t i = 0; i < scope->proto->n_nodes && !import->channel_block; i++)
        import->channel_block = block_shown_by(scope, scope->proto->nodes[i]);
    if (!import->channel_block && either_block_will_do(scope))
        import->channel_block = NARROW_BLOCK;
    if (import->channel_block)
        return import->channel_block;

    build_fail(node->graph,
               "its weights were reordered for one kind of processor, and the file does not show "
               "which; save it with ONNX Runtime's ORT_ENABLE_EXTENDED, not ORT_ENABLE_ALL");
    return NARROW_BLOCK;
}

static Tensor *to_blocks(Lowering *node, Tensor *x) {
    int64_t block = channel_block(node);
    if (!require_rank(node, x, 4, 4))
        return x;
    const int64_t *dims = x->shape.dims;
    Tensor *split =
        build_reshape(node->graph, x, &(Shape){5, {dims[0], dims[1] / block, block, dims[2], dims[3]}});
    return build_reshape(node->graph, move_axis(node->graph, split, 2, -1), &x->shape);
}

static Tensor *from_blocks(Lowering *node, Tensor *x) {
    int64_t block = channel_block(node);
    if (!require_rank(node, x, 4, 4))
        return x;
    const int64_t *dims = x->shape.dims;
    Tensor *split =
        build_reshape(node->graph, x, &(Shape){5, {dims[0], dims[1] / block, dims[2], dims[3], block}});
    return build_reshape(node->graph, move_axis(node->graph, split, -1, 2), &x->shape);
}

static Tensor *lower_reorder_input(Lowering *node) {
    Graph *graph = node->graph;
    Tensor *x = node->in[0];
    if (attribute_flag(node, "channels_last"))
        x = move_axis(graph, x, -1, 1);
    int64_t padding = round_up(x->shape.dims[1], channel_block(node)) - x->shape.dims[1];
    return to_blocks(node, pad_axis(graph, x, 1, 0, padding, build_float(graph, 0)));
}

static Tensor *lower_reorder_output(Lowering *node) {
    Tensor *y =
        build_slice(node->graph, from_blocks(node, node->in[0]), 1, 0, attribute_int(node, "channels", 0), 1);
    if (attribute_flag(node, "channels_last"))
        y = move_axis(node->graph, y, 1, -1);
    return y;
}

/* Filters lie as [O / block, I / block, H, W, inputs, outputs]. With less than a block of inputs for
 * each group, those are not blocked. */
static Tensor *unblock_filters(Lowering *node, Tensor *filters) {
    int64_t block = channel_block(node);
    if (!require_rank(node, filters, 4, 4))
        return filters;
    const int64_t *dims = filters->shape.dims;
    int64_t input_block = dims[1] < block ? 1 : block;
    Shape stored = {6, {dims[0] / block, dims[1] / input_block, dims[2], dims[3], input_block, block}};
    Tensor *split = build_reshape(node->graph, filters, &stored);
    return build_reshape(node->graph, build_transpose(node->graph, split, (int[]){0, 5, 1, 4, 2, 3}),
                         &filters->shape);
}

static Tensor *lower_blocked_conv(Lowering *node) {
    enum { X, FILTERS, BIAS, RESIDUAL };
    Tensor *filters = unblock_filters(node, node->in[FILTERS]);
    bool reads_planes = filters->shape.dims[1] < channel_block(node) && attribute_int(node, "group", 1) == 1;
    Tensor *x = node->in[X];
    if (!reads_planes)
        x = from_blocks(node, x);

    Tensor *y = lower_as(node, "Conv", (Tensor *[]){x, filters, node->in[BIAS]}, 3);
    if (node->in[RESIDUAL])
        y = build_add(node->graph, y, from_blocks(node, node->in[RESIDUAL]));
    return to_blocks(node, apply_fused_activation(node, y));
}

static Tensor *lower_blocked_pool(Lowering *node) {
    Tensor *x = from_blocks(node, node->in[0]);
    return to_blocks(node, lower_as(node, node->proto->op_type, &x, 1));
}

static Tensor *lower_blocked_upsample(Lowering *node) {
    Integers factors = attribute_ints(node, "scales");
    Tensor *scales = build_constant(node->graph, TYPE_FLOAT, &(Shape){1, {factors.count}});
    for (int i = 0; i < factors.count && !build_failed(node->graph); i++)
        ((float *)scales->data)[i] = (float)factors.values[i];
    if (factors.count != 4)
        return build_fail(node->graph, "it needs a scale for each of 4 axes");
    Tensor *x = from_blocks(node, node->in[0]);
    return to_blocks(node, lower_as(node, "Upsample", (Tensor *[]){x, scales}, 2));
}

const Operator ort_blocked_operators[] = {
    {"ReorderInput", 1, 1, lower_reorder_input, 0, 0},
    {"ReorderOutput", 1, 1, lower_reorder_output, 0, 0},
    {"Conv", 2, 4, lower_blocked_conv, 0, OPERATOR_WEIGHTED},
    {"MaxPool", 1, 1, lower_blocked_pool, 0, 0},
    {"AveragePool", 1, 1, lower_blocked_pool, 0, 0},
    {"GlobalMaxPool", 1, 1, lower_blocked_pool, 0, 0},
    {"GlobalAveragePool", 1, 1, lower_blocked_pool, 0, 0},
    {"Upsample", 1, 1, lower_blocked_upsample, 0, 0},
    {0},
};
