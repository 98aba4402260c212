#include "model/import/katago/transformer.h"

#include "base/integers.h"

#include <math.h>

enum { MOST_HEADS = 256, WIDEST_HEAD = 1024, CHANNEL_AXIS = 2 };

static Tensor *apply_rms_norm(Network *network, Tensor *tokens) {
    read_layer_name(&network->reader);
    Shape shape = {1, {read_channels_of(network, tokens, -1)}};
    float epsilon = read_positive(&network->reader, "its epsilon");
    Tensor *scale = read_weights(&network->reader, &shape);
    return build_mul(network->graph, divide_by_rms(network, tokens, axis_bit(CHANNEL_AXIS), epsilon), scale);
}

/* Several heads of queries may share one of keys and values. */
typedef struct {
    int query_heads, shared_heads;
    int key_width, value_width;
    bool rotates, learns_rotation;
} Attention;

static Attention read_attention(Reader *reader) {
    Attention attention = {0};
    attention.query_heads = read_integer(reader, "its count of heads", 1, MOST_HEADS);
    attention.shared_heads = read_integer(reader, "its count of heads of keys", 1, attention.query_heads);
    attention.key_width = read_integer(reader, "the width of a key", 1, WIDEST_HEAD);
    attention.value_width = read_integer(reader, "the width of a value", 1, WIDEST_HEAD);
    attention.rotates = read_integer(reader, "whether it rotates by position", 0, 1);
    attention.learns_rotation = read_integer(reader, "whether that is learnt", 0, 1);
    if (attention.query_heads % attention.shared_heads != 0 ||
        (attention.rotates && attention.key_width % 2 != 0))
        build_fail(reader->graph, "has heads that do not divide evenly");
    return attention;
}

/* To [shared heads, heads that share each, points, width]. */
static Tensor *split_heads(Network *network, Tensor *tokens, int shared_heads, int heads, int width) {
    Shape shape = {4, {(int64_t)network->rows * network->columns, shared_heads, heads / shared_heads, width}};
    if (tensor_count(tokens) != shape_count(&shape))
        return build_fail(network->graph, "has a projection of another width than its heads");
    return build_transpose(network->graph, build_reshape(network->graph, tokens, &shape),
                           (int[]){1, 2, 0, 3});
}

/* For each pair of channels, the angle for a step across and for one down: [heads, pairs, 2]. Fixed ones turn
 * half of the pairs with the row and half with the column, at falling rates. */
static Tensor *read_frequencies(Network *network, const Attention *attention) {
    Reader *reader = &network->reader;
    int pairs = attention->key_width / 2;
    read_layer_name(reader);
    if (attention->learns_rotation) {
        read_integer(reader, "its count of heads", attention->shared_heads, attention->shared_heads);
        read_integer(reader, "its count of pairs", pairs, pairs);
        read_integer(reader, "its count of axes", 2, 2);
        return read_weights(reader, &(Shape){3, {attention->shared_heads, pairs, 2}});
    }
    float base = read_positive(reader, "the base of its rotations");
    Tensor *tensor = build_constant(network->graph, TYPE_FLOAT, &(Shape){3, {1, pairs, 2}});
    if (build_failed(network->graph))
        return tensor;
    float(*frequencies)[2] = tensor->data;
    for (int pair = 0; pair < pairs; pair++) {
        bool follows_row = pair < pairs / 2;
        int rank = follows_row ? pair : pair - pairs / 2;
        frequencies[pair][follows_row ? 1 : 0] = powf(base, -2 * (float)rank / (float)pairs);
    }
    return tensor;
}

/* [heads, 1, points, pairs]. */
static Tensor *angles_of(Network *network, const Tensor *frequencies) {
    Graph *graph = network->graph;
    int64_t heads = frequencies->shape.dims[0];
    int64_t pairs = frequencies->shape.dims[1];
    int points = network->rows * network->columns;
    Tensor *tensor = build_constant(graph, TYPE_FLOAT, &(Shape){4, {heads, 1, points, pairs}});
    if (build_failed(graph))
        return tensor;
    float *angle = tensor->data;
    for (int64_t head = 0; head < heads; head++)
        for (int point = 0; point < points; point++)
            for (int64_t pair = 0; pair < pairs; pair++) {
                const float *steps = (const float *)frequencies->data + 2 * (head * pairs + pair);
                int row = point / network->columns;
                int column = point % network->columns;
                *angle++ = (float)column * steps[0] + (float)row * steps[1];
            }
    return tensor;
}

/* Queries or keys. In the file, neighbouring channels turn together. Here the first of each pair lie in the
 * first half of a head, so that vectors can load them. Queries and keys agree in that, so their products stay
 * the same. */
static Tensor *project_for_scores(Network *network, const Attention *attention, Tensor *tokens) {
    Graph *graph = network->graph;
    if (build_failed(graph))
        return tokens;
    int inputs = (int)tokens->shape.dims[tokens->shape.rank - 1];
    Tensor *weights = read_matmul(network, inputs);
    if (build_failed(graph))
        return weights;

    Shape shape = weights->shape;
    int64_t width = attention->key_width;
    if (attention->rotates && shape.dims[0] % width == 0) {
        weights = build_reshape(graph, weights, &(Shape){4, {shape.dims[0] / width, width / 2, 2, inputs}});
        weights = build_reshape(graph, build_transpose(graph, weights, (int[]){0, 2, 1, 3}), &shape);
    }
    return build_dense(graph, tokens, weights);
}

/* Turns each channel of a head's first half together with its partner in the second. */
static Tensor *rotate(Graph *graph, Tensor *x, Tensor *cosines, Tensor *sines) {
    if (build_failed(graph))
        return x;
    int64_t pairs = x->shape.dims[3] / 2;
    Tensor *first = build_slice(graph, x, -1, 0, pairs, 1);
    Tensor *second = build_slice(graph, x, -1, pairs, pairs, 1);
    Tensor *parts[2];
    parts[0] = build_sub(graph, build_mul(graph, first, cosines), build_mul(graph, second, sines));
    parts[1] = build_add(graph, build_mul(graph, first, sines), build_mul(graph, second, cosines));
    return build_concat(graph, parts, COUNT_OF(parts), -1);
}

Tensor *apply_attention_block(Network *network, Tensor *tokens) {
    Graph *graph = network->graph;
    read_layer_name(&network->reader);
    Attention attention = read_attention(&network->reader);
    int shared = attention.shared_heads;
    Tensor *normed = apply_rms_norm(network, tokens);
    Tensor *queries = build_with(graph, MAP_MUL, project_for_scores(network, &attention, normed),
                                 1 / sqrt(attention.key_width));
    queries = split_heads(network, queries, shared, attention.query_heads, attention.key_width);
    Tensor *keys = split_heads(network, project_for_scores(network, &attention, normed), shared, shared,
                               attention.key_width);
    Tensor *values =
        split_heads(network, apply_matmul(network, normed), shared, shared, attention.value_width);
    int mixed_width = attention.query_heads * attention.value_width;
    Tensor *projection = read_matmul(network, mixed_width);

    if (attention.rotates) {
        Tensor *frequencies = read_frequencies(network, &attention);
        if (build_failed(graph))
            return frequencies;
        Tensor *angles = angles_of(network, frequencies);
        Tensor *cosines = build_unary(graph, MAP_COS, angles);
        Tensor *sines = build_unary(graph, MAP_SIN, angles);
        queries = rotate(graph, queries, cosines, sines);
        keys = rotate(graph, keys, cosines, sines);
    }
    if (build_failed(graph))
        return tokens;

    Tensor *scores = build_matmul(graph, queries, build_swap_axes(graph, keys, -1, -2));
    Tensor *mixed = build_matmul(graph, build_line(graph, LINE_SOFTMAX, scores, -1, 0), values);
    mixed = build_transpose(graph, mixed, (int[]){2, 0, 1, 3});
    mixed = build_reshape(graph, mixed, &(Shape){3, {1, tokens->shape.dims[1], mixed_width}});
    return add_residual(network, tokens, build_dense(graph, mixed, projection));
}

Tensor *apply_feed_forward_block(Network *network, Tensor *tokens) {
    Graph *graph = network->graph;
    read_layer_name(&network->reader);
    read_channels_of(network, tokens, -1);
    read_integer(&network->reader, "its count of hidden channels", 1, MOST_CHANNELS);
    read_integer(&network->reader, "whether it is gated by SwiGLU", 1, 1);
    Tensor *normed = apply_rms_norm(network, tokens);
    Tensor *hidden =
        build_activation(graph, apply_matmul(network, normed), (Activation){.kind = ACTIVATION_SILU});
    Tensor *gate = apply_matmul(network, normed);
    Tensor *branch = apply_matmul(network, build_mul(graph, hidden, gate));
    return add_residual(network, tokens, branch);
}
