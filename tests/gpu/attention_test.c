/* The attention kernels against plain loops, at sizes below, at and above their tiles. */
#include "base/integers.h"
#include "model/backends/cuda/gpu/modules.h"
#include "tests/gpu/device_numbers.h"

#include <math.h>

enum { POSITIONS = 2, HEADS = 2, SECOND_POSITION = 1 << 1 };

static void open_with_attention(void) {
    open_device();
    MUST(modules_load(context, EXPERIMENT_attention, error));
}

TestSuite(gpu_attention, .init = open_with_attention, .fini = close_device);
/* Short enough for compute-sanitizer. */
TestSuite(gpu_attention_brief, .init = open_with_attention, .fini = close_device);

/* How a position's matrices lie. The last two are not in aligned runs. */
typedef enum { HEADS_IN_ROWS, HEADS_APART, TRANSPOSED, SHIFTED_BY_ONE, LAYOUT_COUNT } Layout;

typedef enum { MASK_NONE, MASK_FILLS_ZEROS, MASK_FILLS_OTHERS, MASK_KIND_COUNT } MaskKind;

typedef struct {
    int queries, keys, key_width, value_width;
    Layout layout;
    Storage storage;
    int biases;
    MaskKind mask;
} Case;

typedef struct {
    Case c;
    Numbers numbers[ATTENTION_MASK];
    View views[ATTENTION_MATRICES]; /* on the host, as [positions][heads][rows][columns] */
    int64_t *mask;
    AttentionHead heads[HEADS];
    AttentionParams params;
} Trial;

static void describe(Trial *trial, int index, DeviceTensor tensor, int start) {
    const int64_t *strides = trial->views[index].strides;
    trial->params.matrices[index] = (DeviceMatrix){tensor, (int32_t)strides[2], (int32_t)strides[3]};
    for (int head = 0; head < HEADS; head++)
        trial->heads[head].starts[index] = start + head * (int32_t)strides[1];
}

static void add_matrices(Trial *trial, int index, int64_t rows, int64_t columns, Layout layout, float scale) {
    int start = layout == SHIFTED_BY_ONE ? 1 : 0;
    int64_t count = HEADS * rows * columns + start;
    Storage storage = index == ATTENTION_SECOND_BIAS ? STORAGE_F32 : trial->c.storage;
    trial->numbers[index] = numbers_for(POSITIONS, count, storage, scale);

    View *view = &trial->views[index];
    *view = (View){trial->numbers[index].host + start,
                   ELEMENT_F32,
                   {4, {POSITIONS, HEADS, rows, columns}},
                   {count, rows * columns, columns, 1}};
    if (layout == HEADS_IN_ROWS) {
        view->strides[1] = columns;
        view->strides[2] = HEADS * columns;
    } else if (layout == TRANSPOSED) {
        view->strides[2] = 1;
        view->strides[3] = rows;
    }
    describe(trial, index, trial->numbers[index].device, start);
}

/* One for all heads. It hides the whole first tile of keys from some queries, but never the last key. */
static void add_mask(Trial *trial) {
    const Case *c = &trial->c;
    int64_t count = (int64_t)c->queries * c->keys;
    int64_t marked = (int64_t)1 << 40; /* all its bits count */
    int64_t hidden = c->mask == MASK_FILLS_ZEROS ? 0 : marked;
    trial->mask = calloc((size_t)(POSITIONS * count), sizeof(int64_t));
    for (int64_t i = 0; i < POSITIONS * count; i++) {
        int64_t key = i % c->keys;
        int64_t query = i / c->keys;
        bool hides = (query % 3 == 0 && key < ATTENTION_TILE) || (key * 7 + query) % 5 == 0;
        trial->mask[i] = hides && key < c->keys - 1 ? hidden : marked - hidden;
    }

    trial->views[ATTENTION_MASK] = (View){
        trial->mask, ELEMENT_I64, {4, {POSITIONS, HEADS, c->queries, c->keys}}, {count, 0, c->keys, 1}};
    uint64_t address = upload(trial->mask, POSITIONS * count * (int64_t)sizeof(int64_t));
    describe(trial, ATTENTION_MASK, (DeviceTensor){address, (int32_t)count, STORAGE_I64}, 0);
    trial->params.rule.fills_zeros = c->mask == MASK_FILLS_ZEROS;
    trial->params.rule.fill = c->mask == MASK_FILLS_ZEROS ? -INFINITY : -1;
}

/* The scores spread over several units, so that a few keys matter most to each query. */
static void prepare(Trial *trial, Case c) {
    *trial = (Trial){.c = c,
                     .params = {.flags = upload_clear_flags(POSITIONS),
                                .queries = c.queries,
                                .keys = c.keys,
                                .key_width = c.key_width,
                                .value_width = c.value_width,
                                .rule = {.scale = 6 / sqrtf((float)c.key_width), .bias_scales = {2, -1}}}};
    add_matrices(trial, ATTENTION_OUT, c.queries, c.value_width, c.layout, NAN);
    add_matrices(trial, ATTENTION_QUERIES, c.queries, c.key_width, c.layout, 1);
    add_matrices(trial, ATTENTION_KEYS, c.keys, c.key_width, c.layout, 1);
    add_matrices(trial, ATTENTION_VALUES, c.keys, c.value_width, c.layout, 1);
    for (int i = 0; i < c.biases; i++)
        add_matrices(trial, ATTENTION_BIAS + i, c.queries, c.keys,
                     (Layout)(((int)c.layout + i) % LAYOUT_COUNT), 1);
    if (c.mask != MASK_NONE)
        add_mask(trial);
    trial->params.heads = upload(trial->heads, sizeof trial->heads);
}

static View everywhere(const float *number, const Shape *shape) {
    return (View){(void *)number, ELEMENT_F32, *shape, {0}};
}

static void attend_in_plain_loops(const Trial *trial) {
    const ScoreRule *rule = &trial->params.rule;
    Shape shape = {4, {POSITIONS, HEADS, trial->c.queries, trial->c.keys}};
    View scores = view_dense(calloc((size_t)shape_count(&shape), sizeof(float)), ELEMENT_F32, &shape);
    View keys = trial->views[ATTENTION_KEYS];
    View transposed = {keys.data,
                       ELEMENT_F32,
                       {4, {POSITIONS, HEADS, trial->c.key_width, trial->c.keys}},
                       {keys.strides[0], keys.strides[1], keys.strides[3], keys.strides[2]}};
    plain_matmul(&scores, &trial->views[ATTENTION_QUERIES], &transposed);

    Activation none = {ACTIVATION_NONE, 0, 0};
    plain_affine(&none, &scores, (View[AFFINE_OPERANDS]){scores, everywhere(&rule->scale, &shape)});
    for (int i = 0; i < trial->c.biases; i++)
        plain_affine(&none, &scores,
                     (View[AFFINE_OPERANDS]){trial->views[ATTENTION_BIAS + i],
                                             everywhere(&rule->bias_scales[i], &shape), scores});
    View mask = trial->views[ATTENTION_MASK];
    View fill = everywhere(&rule->fill, &shape);
    if (trial->c.mask == MASK_FILLS_ZEROS)
        plain_map(MAP_SELECT, &scores, (View[]){mask, scores, fill}, 3);
    else if (trial->c.mask == MASK_FILLS_OTHERS)
        plain_map(MAP_SELECT, &scores, (View[]){mask, fill, scores}, 3);

    View weights = view_dense(calloc((size_t)shape_count(&shape), sizeof(float)), ELEMENT_F32, &shape);
    plain_line(LINE_SOFTMAX, 3, 0, &weights, &scores);
    for (float *weight = weights.data; weight < (float *)weights.data + shape_count(&shape); weight++)
        if (rule->allows_hidden_rows && isnan(*weight))
            *weight = 0;
    if (trial->views[ATTENTION_MUTES].data)
        plain_map(MAP_SELECT, &weights,
                  (View[]){trial->views[ATTENTION_MUTES], everywhere(&(float){0}, &shape), weights}, 3);
    plain_matmul(&trial->views[ATTENTION_OUT], &weights, &trial->views[ATTENTION_VALUES]);
    free(weights.data);
    free(scores.data);
}

static KernelId launch(const Trial *trial) {
    static const KernelId kernels[] = {KERNEL_attention_32, KERNEL_attention_64, KERNEL_attention_128};
    int choice = 0;
    while (choice + 1 < COUNT_OF(kernels) && 32 << choice < max_i64(trial->c.key_width, trial->c.value_width))
        choice++;
    LaunchShape shape = {HEADS * divide_up(trial->c.queries, ATTENTION_TILE), POSITIONS, ATTENTION_THREADS,
                         ATTENTION_SHARED_BYTES((int64_t)32 << choice)};
    MUST(context_launch(context, kernels[choice], shape, &trial->params, stream, error));
    return kernels[choice];
}

/* The numbers of a flagged position are void. What is not part of the output must stay NaN. */
static void check_and_release(Trial *trial, unsigned flagged, float tolerance) {
    const Case *c = &trial->c;
    const char *name = cuda_kernels[launch(trial)].name;
    const Numbers *out = &trial->numbers[ATTENTION_OUT];
    int64_t count = out->device.position_stride;
    float *got = download_numbers(&out->device, POSITIONS * count);
    cr_assert_eq(download_flags(trial->params.flags, POSITIONS), flagged, "%s has flagged wrongly", name);

    attend_in_plain_loops(trial);
    for (int64_t i = 0; i < POSITIONS * count; i++) {
        bool is_gap = c->layout == SHIFTED_BY_ONE && i % count == 0;
        bool is_right = is_gap ? isnan(got[i]) : fabsf(got[i] - out->host[i]) <= tolerance;
        cr_assert(is_right || flagged & 1U << i / count, "%s, %dx%d, widths %d and %d: [%d] is %g, not %g",
                  name, c->queries, c->keys, c->key_width, c->value_width, (int)i, got[i], out->host[i]);
    }

    free(got);
    free(trial->mask);
    for (int i = 0; i < COUNT_OF(trial->numbers); i++)
        free(trial->numbers[i].host);
    free_uploads();
}

/* The weights and the output are each rounded to FP16, and the values are within 1. */
static const float rounding = 1e-3F;

static void check(Case c) {
    Trial trial;
    prepare(&trial, c);
    check_and_release(&trial, 0, rounding);
}

/* The other choices go round at different rates. */
static Case case_in_turn(int turn, int queries, int keys, int key_width, int value_width) {
    return (Case){queries,
                  keys,
                  key_width,
                  value_width,
                  (Layout)(turn % LAYOUT_COUNT),
                  turn % 5 == 4 ? STORAGE_F32 : STORAGE_F16,
                  turn % 3,
                  (MaskKind)(turn / 2 % MASK_KIND_COUNT)};
}

Test(gpu_attention, queries_and_keys_that_straddle_warps_and_tiles) {
    static const int sizes[] = {1, 15, 17, 63, 64, 65, 130};
    for (int i = 0; i < COUNT_OF(sizes) * COUNT_OF(sizes); i++)
        check(case_in_turn(i, sizes[i / COUNT_OF(sizes)], sizes[i % COUNT_OF(sizes)], 8 + i % 2 * 24, 16));
}

Test(gpu_attention, widths_that_straddle_each_kernel) {
    static const int widths[] = {1, 7, 24, 32, 33, 64, 72, 127, 128};
    for (int i = 0; i < 2 * COUNT_OF(widths); i++)
        check(case_in_turn(i, 18, 81, widths[i / 2], widths[i % 2 ? i / 2 : (i * 2) % COUNT_OF(widths)]));
}

Test(gpu_attention, a_go_board) {
    check((Case){361, 361, 32, 32, HEADS_IN_ROWS, STORAGE_F16, 0, MASK_NONE});
}

/* With one key far ahead for each query, and no rounding left, a wrong element cannot hide. */
Test(gpu_attention, a_certain_choice_gives_its_value_exactly) {
    for (int width = 32; width <= ATTENTION_MAX_WIDTH; width *= 2) {
        Trial trial;
        prepare(&trial, (Case){70, 70, width, width, HEADS_APART, STORAGE_F16, 1, MASK_NONE});
        for (int row = 0; row < POSITIONS * HEADS * 70; row++)
            set_number(&trial.numbers[ATTENTION_BIAS], row * 70 + row * 29 % 70, 1000);
        check_and_release(&trial, 0, 0);
    }
}

Test(gpu_attention, a_query_that_sees_no_key_is_flagged_or_gets_zeros) {
    enum { QUERIES = 3, KEYS = 66 };
    for (int allows = 0; allows <= 1; allows++) {
        Trial trial;
        prepare(&trial, (Case){QUERIES, KEYS, 8, 8, HEADS_APART, STORAGE_F32, 1, MASK_NONE});
        trial.params.rule.allows_hidden_rows = allows;
        for (int key = 0; key < KEYS; key++)
            set_number(&trial.numbers[ATTENTION_BIAS], HEADS * QUERIES * KEYS + key, -INFINITY);
        check_and_release(&trial, allows ? 0 : SECOND_POSITION, rounding);
    }
}

Test(gpu_attention, a_muted_query_gets_zeros_whatever_its_scores) {
    enum { QUERIES = 70, KEYS = 9 };
    int64_t mutes[QUERIES] = {[0] = 1, [9] = -1, [QUERIES - 1] = 1};
    Trial trial;
    prepare(&trial, (Case){QUERIES, KEYS, 8, 8, HEADS_APART, STORAGE_F32, 1, MASK_NONE});
    set_number(&trial.numbers[ATTENTION_BIAS], 0, NAN);
    trial.views[ATTENTION_MUTES] =
        (View){mutes, ELEMENT_I64, {4, {POSITIONS, HEADS, QUERIES, KEYS}}, {0, 0, 1, 0}};
    describe(&trial, ATTENTION_MUTES, (DeviceTensor){upload(mutes, sizeof mutes), 0, STORAGE_I64}, 0);
    check_and_release(&trial, 0, rounding);
}

Test(gpu_attention_brief, what_fp16_cannot_hold_flags_only_its_own_position) {
    static const struct {
        AttentionMatrix matrix;
        float value;
    } spoilers[] = {{ATTENTION_QUERIES, 7e4F},
                    {ATTENTION_KEYS, -7e4F},
                    {ATTENTION_VALUES, 7e4F},
                    {ATTENTION_BIAS, NAN},
                    {ATTENTION_BIAS, INFINITY}};
    for (int i = 0; i < COUNT_OF(spoilers); i++) {
        Trial trial;
        prepare(&trial, (Case){5, 9, 8, 8, HEADS_APART, STORAGE_F32, 1, MASK_NONE});
        const Numbers *spoilt = &trial.numbers[spoilers[i].matrix];
        set_number(spoilt, spoilt->device.position_stride + 3, spoilers[i].value);
        check_and_release(&trial, SECOND_POSITION, rounding);
    }
}

Test(gpu_attention_brief, ragged_blocks_that_reuse_their_tiles) {
    check((Case){70, 150, 32, 24, HEADS_IN_ROWS, STORAGE_F16, 2, MASK_FILLS_ZEROS});
    check((Case){42, 81, 33, 40, TRANSPOSED, STORAGE_F32, 0, MASK_NONE});
    check((Case){20, 65, 128, 128, HEADS_APART, STORAGE_F16, 1, MASK_FILLS_OTHERS});
}

Test(gpu_attention_brief, two_products_over_strides) {
    enum { ROWS = 37, COLUMNS = 9, COUNT = ROWS * COLUMNS };
    for (MapOp op = MAP_ADD; op <= MAP_SUB; op++) {
        Numbers out = numbers_for(POSITIONS, COUNT, STORAGE_F32, NAN);
        Numbers pairs = numbers_for(POSITIONS, (int64_t)2 * COUNT, STORAGE_F16, 1);
        Numbers by_row = numbers(ROWS, STORAGE_F32, 1);
        Numbers by_column = numbers(COLUMNS, STORAGE_F32, 1);
        DeviceTensor seconds = pairs.device;
        seconds.data += (uint64_t)storage_bytes(STORAGE_F16);
        Axes axes = {
            2, COUNT, {{COLUMNS, {1, 2, 0, 2, 1}}, {ROWS, {COLUMNS, 2 * COLUMNS, 1, 2 * COLUMNS, 0}}}};
        ElementwiseParams params = {
            .tensors = {out.device, pairs.device, by_row.device, seconds, by_column.device},
            .axes = upload(&axes, sizeof axes),
            .op = op};
        LaunchShape shape = {divide_up(COUNT, CUDA_BLOCK), POSITIONS, CUDA_BLOCK, 0};
        MUST(context_launch(context, KERNEL_two_products, shape, &params, stream, error));

        float *got = download_numbers(&out.device, (int64_t)POSITIONS * COUNT);
        for (int64_t i = 0; i < (int64_t)POSITIONS * COUNT; i++) {
            float first = pairs.host[2 * i] * by_row.host[i / COLUMNS % ROWS];
            float second = pairs.host[2 * i + 1] * by_column.host[i % COLUMNS];
            float expected = op == MAP_ADD ? first + second : first - second;
            cr_assert(got[i] == expected, "two_products: [%d] is %g, not %g", (int)i, got[i], expected);
        }
        free(got);
        free(by_column.host);
        free(by_row.host);
        free(pairs.host);
        free(out.host);
        free_uploads();
    }
}
