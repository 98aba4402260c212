/* What is particular to the 16-bit methods. conv_test.c takes them through every shape. */
#include "base/integers.h"
#include "base/random.h"
#include "kernels/cpu/int16_matrix.h"
#include "tests/support/conv_problem.h"

#include <criterion/criterion.h>
#include <float.h>
#include <math.h>
#include <string.h>

TestSuite(sixteen_bits, .init = one_thread, .fini = stop_threads);

static const WeightCost no_cost;

static Conv int16_conv(const Problem *problem, int isa) {
    return (Conv){.method = conv_is_3x3(&problem->shape) ? &conv_winograd_int16 : &conv_gemm_int16,
                  .isa = tested_int16_isa(isa),
                  .max_tile = WINOGRAD_MAX_TILE,
                  .weight_cost = &no_cost};
}

static Problem bare_problem(ImageShape in, int64_t outputs, Window window, int64_t images, uint64_t *seed) {
    Problem problem = make_problem(in, outputs, 1, window, images, seed);
    problem.activation = (Activation){ACTIVATION_NONE, 0, 0};
    problem.has_residual = false;
    memset(problem.bias.data, 0, outputs * sizeof(float));
    return problem;
}

typedef enum { ALL_EQUAL, ALTERNATING, ONE_HOT, TWO_HOT, RANDOM, MANY_SIZES, PATTERN_COUNT } Pattern;

static float pattern_at(Pattern pattern, int64_t k, uint64_t *seed) {
    switch (pattern) {
    case ALL_EQUAL: return 1;
    case ALTERNATING: return k % 2 ? -1 : 1;
    case ONE_HOT: return k == 0 ? -1 : 0;
    case TWO_HOT: return k < 2 ? -1 : 0;
    case RANDOM: return 2 * random_unit(seed) - 1;
    default: return ldexpf(2 * random_unit(seed) - 1, -(int)(random_bits(seed) % 40));
    }
}

/* Of the integers in some words, `stride` apart. */
static double integer_norm(const float *words, int64_t count, int64_t stride) {
    int64_t squares = 0;
    for (int64_t k = 0; k < count; k++) {
        int16_t pair[2];
        memcpy(pair, words + k * stride, sizeof pair);
        squares += (int64_t)pair[0] * pair[0] + (int64_t)pair[1] * pair[1];
    }
    return sqrt((double)squares);
}

/* The norms bound every partial sum, in any order. With a row parallel to its column, the sum reaches that
 * bound, so a wrap would show in the product too. */
static void check_parallel_vectors(const Isa *isa, const Array *numbers) {
    int64_t depth = numbers->count;
    int64_t words = int16_words(depth);
    Panels panels = int16_panels(isa, depth, 1);
    Array balance = array_poisoned(int16_balance_floats(depth));
    Array column = array_poisoned(panels_floats(&panels));
    Array row = array_poisoned(int16_row_floats(isa, depth));
    Array product = array_poisoned(isa->lanes);
    memset(column.data, 0, column.count * sizeof(float));
    for (int64_t k = 0; k < balance.count; k++)
        balance.data[k] = 1;

    int16_pack_column(&panels, 0, numbers->data, depth, balance.data, column.data);
    isa->quantise_rows(&(QuantiseRows){
        .in = numbers->data, .rows = 1, .depth = depth, .balance = balance.data, .out = row.data});
    isa->gemm_panel_int16(&(GemmPanel){.in = row.data,
                                       .weights = column.data,
                                       .out = product.data,
                                       .rows = 1,
                                       .depth = words,
                                       .columns = 1});

    double bound = integer_norm(row.data, words, 1) * integer_norm(column.data, words, panels.width);
    cr_assert_lt(bound, 0x1p31, "%s, depth %ld: the sums may reach %.0f", isa->name, depth, bound);
    double squares = 0;
    for (int64_t k = 0; k < depth; k++)
        squares += (double)numbers->data[k] * numbers->data[k];
    cr_assert_leq(fabs(product.data[0] - squares), 5e-3 * squares + 1e-34, "%s, depth %ld: %g for %g",
                  isa->name, depth, product.data[0], squares);
    Array *arrays[] = {&balance, &column, &row, &product};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        array_free(arrays[i]);
}

Test(sixteen_bits, no_sum_overflows_at_any_depth_pattern_or_size) {
    static const int64_t depths[] = {1, 2, 3, 4, 5, 31, 64, 97, 1000, 4097, INT16_MAX_DEPTH};
    static const float sizes[] = {0, FLT_TRUE_MIN, 1e-25F, 1e-19F, 1e-15F, 1e-6F, 1, 65504, 1e17F};
    uint64_t seed = 1;
    for (int d = 0; d < COUNT_OF(depths); d++) {
        Array numbers = array_poisoned(depths[d]);
        for (Pattern pattern = 0; pattern < PATTERN_COUNT; pattern++)
            for (int s = 0; s < COUNT_OF(sizes); s++) {
                for (int64_t k = 0; k < numbers.count; k++)
                    numbers.data[k] = sizes[s] * pattern_at(pattern, k, &seed);
                for (int i = 0; tested_int16_isa(i); i++)
                    check_parallel_vectors(tested_int16_isa(i), &numbers);
            }
        array_free(&numbers);
    }
}

/* Every cell and tap is a multiple of one vector, so each point's row is parallel to its columns. */
Test(sixteen_bits, no_sum_of_winograd_overflows) {
    enum { CHANNELS = 70 };
    uint64_t seed = 2;
    for (Pattern pattern = 0; pattern <= RANDOM; pattern++)
        for (int exponent = -30; exponent <= 30; exponent += 30) {
            Problem problem = bare_problem((ImageShape){6, 11, CHANNELS}, 3, same_3x3, 1, &seed);
            float vector[CHANNELS];
            for (int k = 0; k < CHANNELS; k++)
                vector[k] = pattern_at(pattern, k, &seed);
            /* The balance evens out the weights' sizes, and leaves their signs. */
            for (int64_t i = 0; i < problem.weights.count; i++)
                problem.weights.data[i] = ldexpf(vector[i / 9 % CHANNELS], -exponent) * (float)(1 + i % 9);
            for (int64_t i = 0; i < problem.in.count; i++) {
                float weight = vector[i % CHANNELS];
                problem.in.data[i] =
                    weight == 0 ? 0 : ldexpf(1 / weight, exponent) * (float)(i / CHANNELS % 3 - 2);
            }
            solve_plainly(&problem);
            for (int i = 0; tested_int16_isa(i); i++)
                check(&problem, int16_conv(&problem, i), NULL);
            free_problem(&problem);
        }
}

Test(sixteen_bits, the_unit_of_an_input_does_not_matter) {
    enum { CHANNELS = 40 };
    uint64_t seed = 3;
    const Window windows[] = {same_3x3, single_point};
    for (int w = 0; w < COUNT_OF(windows); w++) {
        Problem problem = bare_problem((ImageShape){5, 5, CHANNELS}, 9, windows[w], 2, &seed);
        int64_t taps = conv_depth(&problem.shape) / CHANNELS;
        for (int64_t i = 7; i < problem.in.count; i += CHANNELS)
            problem.in.data[i] *= 1e5F;
        for (int64_t i = 0; i < problem.weights.count; i++)
            if (i / taps % CHANNELS == 7)
                problem.weights.data[i] /= 1e5F;
        solve_plainly(&problem);
        for (int i = 0; tested_int16_isa(i); i++)
            check(&problem, int16_conv(&problem, i), NULL);
        free_problem(&problem);
    }
}

/* The first image keeps its digits, and the second does not pass for a number. */
static void check_spoilt_neighbour(const Problem *problem, Conv conv, float spoiler) {
    float *spoilt = &problem->in.data[problem->in.count - 3];
    float sound = *spoilt;
    Array before = solve(problem, conv, NULL);
    *spoilt = spoiler;
    Array after = solve(problem, conv, NULL);
    *spoilt = sound;
    for (int64_t i = 0; i < before.count / 2; i++)
        cr_assert_eq(before.data[i], after.data[i], "%s on %s", conv.method->name, conv.isa->name);
    cr_assert_not(isfinite(after.data[after.count - 1]), "%s on %s hides %g", conv.method->name,
                  conv.isa->name, spoiler);
    array_free(&before);
    array_free(&after);
}

Test(sixteen_bits, a_position_that_is_not_finite_spoils_only_itself) {
    float all_ones;
    memset(&all_ones, 0xff, sizeof all_ones);
    const float spoilers[] = {NAN, all_ones, INFINITY, -INFINITY};
    const Window windows[] = {same_3x3, single_point};
    uint64_t seed = 4;
    for (int w = 0; w < COUNT_OF(windows); w++) {
        Problem problem = bare_problem((ImageShape){3, 4, 33}, 9, windows[w], 2, &seed);
        for (int s = 0; s < COUNT_OF(spoilers); s++) {
            for (int i = 0; tested_int16_isa(i); i++)
                check_spoilt_neighbour(&problem, int16_conv(&problem, i), spoilers[s]);
            for (int i = 0; tested_amx_isa(i); i++)
                check_spoilt_neighbour(&problem, (Conv){.method = &conv_amx_bf16, .isa = tested_amx_isa(i)},
                                       spoilers[s]);
        }
        for (int i = 0; tested_int16_isa(i); i++)
            check_spoilt_neighbour(&problem, int16_conv(&problem, i), FLT_MAX);
        free_problem(&problem);
    }
}

static void round_to_small_integers(const Array *array) {
    for (int64_t i = 0; i < array->count; i++)
        array->data[i] = roundf(array->data[i] * 20);
}

/* BF16's own tolerance is wide enough to hide a lost tap. */
static void check_amx_exactly(ImageShape in, int64_t outputs, int64_t window, int64_t images,
                              uint64_t *seed) {
    const Window windows[] = {
        same_3x3, single_point, {{5, 1, 1, 2, 2}, {5, 1, 1, 2, 2}}, {{2, 1, 2, 0, 2}, {4, 1, 1, 3, 1}}};
    Problem problem = bare_problem(in, outputs, windows[window % COUNT_OF(windows)], images, seed);
    round_to_small_integers(&problem.in);
    round_to_small_integers(&problem.weights);
    solve_plainly(&problem);
    cr_assert(conv_amx_takes(&problem.shape));
    for (int i = 0; tested_amx_isa(i); i++) {
        Array out = solve(&problem, (Conv){.method = &conv_amx_bf16, .isa = tested_amx_isa(i)}, NULL);
        cr_assert_eq(array_error(&problem.expected, &out), 0, "%ld images of %ldx%ld", images, in.height,
                     in.width);
        array_free(&out);
    }
    free_problem(&problem);
}

Test(sixteen_bits, amx_is_exact_on_small_integers_for_every_count_of_images) {
    uint64_t seed = 5;
    for (int64_t images = 1; images <= 35; images += images < 17 ? 1 : 9) {
        ImageShape in = {3 + images % 2, 5, 20 + images};
        check_amx_exactly(in, 50 - images, images % 16 == 0 ? 0 : images, images, &seed);
    }
}

Test(shared_conv, amx_is_exact_in_bands_and_in_columns, .init = six_threads, .fini = stop_threads) {
    uint64_t seed = 6;
    for (int64_t window = 0; window < 4; window++) {
        check_amx_exactly((ImageShape){19, 17 + window, 65}, 40, window, 1 + window % 3, &seed);
        check_amx_exactly((ImageShape){3, 4 + window, 97}, 200, window, 1 + window % 2, &seed);
    }
}
