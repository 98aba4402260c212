/* Which products serve, when the 16-bit kernels are sound, wrong or slow. */
#include "base/random.h"
#include "kernels/cpu/amx.h"
#include "model/load/cpu_selection.h"
#include "tests/support/models.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

extern const Isa isa_emulated_amx;

enum { CHANNELS = 32, SIDE = 12, TILE_DELAY_US = 10000 };

static Isa isa;
static AmxKernels amx;
static float damage;
static int damaged_from_tile;

static Model *model;
static ModelOptions options;
static Error error;

static void damaged_output(const WinogradTile *tile, const Epilogue *epilogue, float *out) {
    isa_emulated_amx.winograd_output_int16(tile, epilogue, out);
    if (tile->height >= damaged_from_tile)
        out[0] += damage;
}

static void damaged_tiles(const AmxProduct *product, int64_t begin, int64_t end) {
    isa_emulated_amx.amx->multiply(product, begin, end);
    product->out[0] += damage;
}

/* Far beyond any noise in the timing. */
static void slow_int16(const WinogradTile *tile, const float *in, const float *balance, float *staging) {
    usleep(TILE_DELAY_US);
    isa_emulated_amx.winograd_input_int16(tile, in, balance, staging);
}

static Tensor *convolve(Tensor *in, int64_t size, Tensor *residual) {
    Graph *graph = model->graph;
    Tensor *weights = build_constant(graph, TYPE_FLOAT, &(Shape){4, {CHANNELS, CHANNELS, size, size}});
    uint64_t seed = (uint64_t)graph->tensor_count;
    for (int i = 0; i < tensor_count(weights); i++)
        ((float *)weights->data)[i] = (random_unit(&seed) - 0.5F) / 8;
    WindowAxis axis = {size, 1, 1, size / 2, size / 2};
    Operation op = {.primitive = PRIMITIVE_CONV, .window = {axis, axis}};
    return build_operation(graph, &op, TYPE_FLOAT, &in->shape,
                           (Tensor *[AFFINE_OPERANDS]){in, weights, NULL, residual}, AFFINE_OPERANDS);
}

static void build_convolution(int64_t side) {
    model = empty_model("net", &(Shape){4, {1, CHANNELS, side, side}});
    ports_add(&model->graph->results, "out", convolve(model->graph->inputs.items[0].tensor, 3, NULL));
}

static void set_up(void) {
    build_convolution(SIDE);
    isa = isa_emulated_amx;
    isa.amx = NULL;
    amx = *isa_emulated_amx.amx;
    options = (ModelOptions){.pool = pool_create(1), .isa = &isa, .max_batch = 64, .is_fast = true};
}

static void release(void) {
    model_release(model);
    pool_destroy(options.pool);
}

static Products chosen_products(void) {
    cr_assert(selection_start_engine(model, &options, &error), "%s", error.message);
    return model->engine.setup.products;
}

TestSuite(narrowing, .init = set_up, .fini = release);

Test(narrowing, fast_takes_integers_in_the_largest_tiles) {
    cr_assert_eq(chosen_products(), PRODUCTS_INT16);
    cr_assert_eq(model->engine.setup.max_int16_tile, 6);
    cr_assert_gt(model->check_error, 1e-5);
}

Test(narrowing, the_default_never_takes_integers) {
    options.is_fast = false;
    cr_assert_eq(chosen_products(), PRODUCTS_FP32);
}

Test(narrowing, inexact_large_tiles_give_way_without_a_warning) {
    isa.winograd_output_int16 = damaged_output;
    damage = 0.05F;
    damaged_from_tile = 5;
    cr_assert_eq(chosen_products(), PRODUCTS_INT16);
    cr_assert_eq(model->engine.setup.max_int16_tile, 4);
    cr_assert_null(model->fallback_reason);
}

Test(narrowing, wrong_integers_leave_fp32_and_say_why) {
    isa.winograd_output_int16 = damaged_output;
    damage = NAN;
    damaged_from_tile = 1;
    cr_assert_eq(chosen_products(), PRODUCTS_FP32);
    cr_assert(strstr(model->fallback_reason, "int16 is off by"));
}

Test(narrowing, integers_whose_gain_is_unsure_must_show_it) {
    isa.int16_is_quicker = false;
    isa.winograd_input_int16 = slow_int16;
    cr_assert_eq(chosen_products(), PRODUCTS_FP32);
    cr_assert_null(model->fallback_reason);
}

Test(narrowing, amx_serves_fast_in_one_product) {
    isa.amx = &amx;
    cr_assert_eq(chosen_products(), PRODUCTS_BF16);
    cr_assert_str_eq(engine_precision(&model->engine), "bf16");
}

Test(narrowing, amx_serves_the_default_in_three_products) {
    isa.amx = &amx;
    options.is_fast = false;
    cr_assert_eq(chosen_products(), PRODUCTS_BF16X3);
    cr_assert_lt(model->check_error, 1e-4);
    cr_assert_str_eq(engine_precision(&model->engine), "fp32");
}

/* Three products pass the check only if every row is relayed to its place, and nothing live is overwritten.
 */
Test(narrowing, amx_relays_rows_and_adds_in_place_through_a_tower) {
    model_release(model);
    model = empty_model("net", &(Shape){4, {1, CHANNELS, 4, 5}});
    Ports *results = &model->graph->results;
    Tensor *stem = convolve(model->graph->inputs.items[0].tensor, 3, NULL);
    Tensor *block = convolve(convolve(stem, 3, NULL), 3, stem);
    Tensor *also_a_result = convolve(block, 3, NULL);
    Tensor *second_block = convolve(also_a_result, 3, block);
    Tensor *onto_its_input = convolve(second_block, 3, second_block);
    Tensor *wider_border = convolve(onto_its_input, 5, NULL);
    Tensor *pointwise = convolve(convolve(wider_border, 1, NULL), 1, onto_its_input);
    ports_add(results, "middle", also_a_result);
    ports_add(results, "out", convolve(pointwise, 3, onto_its_input));

    isa.amx = &amx;
    options.is_fast = false;
    cr_assert_eq(chosen_products(), PRODUCTS_BF16X3);
}

Test(narrowing, naming_fp32_rules_out_three_products) {
    isa.amx = &amx;
    options.is_fast = false;
    options.precision = PRECISION_FP32;
    cr_assert_eq(chosen_products(), PRODUCTS_FP32);
}

Test(narrowing, a_tiny_network_does_without_amx) {
    model_release(model);
    build_convolution(4);
    isa.amx = &amx;
    cr_assert_eq(chosen_products(), PRODUCTS_INT16);
}

Test(narrowing, inexact_bf16_gives_way_to_integers_without_a_warning) {
    isa.amx = &amx;
    amx.multiply = damaged_tiles;
    damage = 0.05F;
    cr_assert_eq(chosen_products(), PRODUCTS_INT16);
    cr_assert_null(model->fallback_reason);
}

Test(narrowing, wrong_amx_leaves_the_default_in_fp32) {
    isa.amx = &amx;
    amx.multiply = damaged_tiles;
    damage = 0.001F;
    options.is_fast = false;
    cr_assert_eq(chosen_products(), PRODUCTS_FP32);
}
