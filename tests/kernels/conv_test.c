#include "base/integers.h"
#include "base/random.h"
#include "kernels/cpu/conv/blas.h"
#include "tests/support/conv_problem.h"

#include <criterion/criterion.h>

static void check_planar(Problem problem, const Isa *isa) {
    const ImageShape *image = &problem.shape.in;
    View from = channels_last(problem.in.data, problem.images, image);
    problem.in = array_poisoned(problem.in.count);
    View to = view_dense(problem.in.data, ELEMENT_F32, &from.shape);
    plain_copy(&to, &from);
    check(&problem, (Conv){.method = &conv_planar, .isa = isa}, NULL);
    array_free(&problem.in);
}

static void check_sixteen_bits(const Problem *problem, int max_tile, const WeightCost *cost) {
    for (int i = 0; tested_int16_isa(i) && problem->shape.groups == 1; i++) {
        Conv conv = {.method = &conv_gemm_int16,
                     .isa = tested_int16_isa(i),
                     .max_tile = max_tile,
                     .weight_cost = cost};
        check(problem, conv, NULL);
        conv.method = &conv_winograd_int16;
        if (conv_is_3x3(&problem->shape))
            check(problem, conv, NULL);
    }
    for (int i = 0; tested_amx_isa(i) && conv_amx_takes(&problem->shape); i++) {
        check(problem, (Conv){.method = &conv_amx_bf16, .isa = tested_amx_isa(i)}, NULL);
        check(problem, (Conv){.method = &conv_amx_bf16x3, .isa = tested_amx_isa(i)}, NULL);
    }
}

/* Checks every method that takes the shape, on every instruction set. */
static void check_all(Problem problem, int max_tile, int weight_load_cost) {
#ifndef CROSS_BUILD
    cr_assert_null(blas_load(), "%s", blas_load());
    check(&problem, (Conv){.method = &conv_blas}, NULL);
#endif
    WeightCost cost = flat_cost(weight_load_cost);
    for (int i = 0; tested_isa(i); i++) {
        check(&problem, (Conv){.method = &conv_gemm, .isa = tested_isa(i)}, NULL);
        if (conv_planar_takes(&problem.shape))
            check_planar(problem, tested_isa(i));
        if (conv_is_depthwise(&problem.shape))
            check(&problem, (Conv){.method = &conv_depthwise, .isa = tested_isa(i)}, NULL);
        if (conv_is_pointwise(&problem.shape) && problem.shape.groups == 1)
            check(&problem, (Conv){.method = &conv_narrow, .isa = tested_isa(i)}, NULL);
        if (conv_is_3x3(&problem.shape))
            check(&problem,
                  (Conv){.method = &conv_winograd,
                         .isa = tested_isa(i),
                         .max_tile = max_tile,
                         .weight_cost = &cost},
                  NULL);
    }
    check_sixteen_bits(&problem, max_tile, &cost);
    free_problem(&problem);
}

static void check_schedule(Problem problem, WinogradSchedule schedule) {
    WeightCost cost = flat_cost(0);
    for (int i = 0; tested_isa(i); i++)
        check(&problem,
              (Conv){.method = &conv_winograd,
                     .isa = tested_isa(i),
                     .max_tile = WINOGRAD_MAX_TILE,
                     .weight_cost = &cost},
              &schedule);
    for (int i = 0; tested_int16_isa(i) && !schedule.derives; i++)
        check(&problem,
              (Conv){.method = &conv_winograd_int16,
                     .isa = tested_int16_isa(i),
                     .max_tile = WINOGRAD_MAX_TILE,
                     .weight_cost = &cost},
              &schedule);
    free_problem(&problem);
}

TestSuite(conv, .init = one_thread, .fini = stop_threads);

Test(conv, every_board_from_1x1_to_25x25) {
    uint64_t seed = 1;
    for (int64_t height = 1; height <= 25; height++)
        for (int64_t width = 1; width <= 25; width++) {
            ImageShape in = {height, width, 1 + 2 * (int64_t)(random_bits(&seed) % 4)};
            check_all(make_problem(in, 1 + 2 * (int64_t)(random_bits(&seed) % 4), 1, same_3x3,
                                   1 + (height * width < 60), &seed),
                      WINOGRAD_MAX_TILE, 0);
        }
}

Test(conv, depthwise_on_every_board_size) {
    uint64_t seed = 2;
    for (int64_t size = 1; size <= 25; size++) {
        int64_t channels = 2 * size + 1;
        check_all(
            make_problem((ImageShape){size, 26 - size, channels}, channels, channels, same_3x3, 2, &seed), 0,
            0);
    }
}

Test(conv, channels_around_every_vector_and_panel_width) {
    static const int64_t counts[] = {1, 3, 4, 5, 8, 9, 15, 16, 17, 31, 33, 48, 63, 64, 65, 81, 96, 129};
    uint64_t seed = 3;
    for (int i = 0; i < COUNT_OF(counts); i++)
        for (int j = i % 3; j < COUNT_OF(counts); j += 3)
            check_all(make_problem((ImageShape){3, 7, counts[i]}, counts[j], 1, same_3x3, 1, &seed),
                      WINOGRAD_MAX_TILE, 0);
}

Test(conv, small_tiles_use_a_subset_of_the_stored_weights) {
    uint64_t seed = 4;
    for (int max_tile = 1; max_tile <= WINOGRAD_MAX_TILE; max_tile++)
        for (int load_cost = 0; load_cost < 1000; load_cost = 4 * load_cost + 3)
            for (int64_t size = 5; size <= 11; size += 3)
                check_all(make_problem((ImageShape){size, size + 1, 9}, 17, 1, same_3x3, 1, &seed), max_tile,
                          load_cost);
}

Test(conv, derived_weights_for_every_point_and_register_tile) {
    uint64_t seed = 9;
    for (int64_t width = 1; width <= 12; width++)
        for (int64_t images = 1; images <= 7; images++)
            check_schedule(
                make_problem((ImageShape){3, width, 9}, 3 + 16 * ((width + images) % 6), 1, same_3x3, images,
                             &seed),
                (WinogradSchedule){3, (uint8_t)(width > 6 ? (width + 1) / 2 : width), .derives = true});
}

Test(conv, many_images_go_in_chunks) {
    uint64_t seed = 10;
    check_all(make_problem((ImageShape){7, 8, 8}, 9, 1, same_3x3, 31, &seed), WINOGRAD_MAX_TILE, 8);
}

Test(conv, images_of_one_vector_are_transformed_together) {
    uint64_t seed = 14;
    for (int64_t channels = 3; channels <= 16; channels += channels % 4 ? 1 : channels - 1)
        for (int64_t images = 3; images <= 19; images += 8)
            check_all(make_problem((ImageShape){13, 7 + images % 3, channels}, 19 - channels, 1, same_3x3,
                                   images, &seed),
                      WINOGRAD_MAX_TILE, 0);
}

Test(conv, fewer_planes_are_loaded_when_few_images_share_them) {
    ConvShape shape = {{6, 7, 128}, {6, 7, 128}, 1, same_3x3};
    WeightCost cost = flat_cost(16);
    WinogradSchedules schedules =
        winograd_schedule(tested_isa(0), &shape, WINOGRAD_MAX_TILE, PRODUCTS_FP32, &cost);
    WinogradSchedule alone = schedules.best[0][0];
    WinogradSchedule batched = schedules.best[WINOGRAD_SCHEDULED_IMAGES - 1][0];
    cr_assert(alone.derives && alone.tile_height < 6);
    cr_assert(!batched.derives && batched.tile_height == 6 && batched.tile_width == 4);
}

Test(conv, every_padding_of_a_3x3) {
    uint64_t seed = 5;
    for (int pads = 0; pads < 16; pads++)
        for (int64_t size = 3; size <= 13; size += 5) {
            Window window = {{3, 1, 1, pads & 1, pads >> 1 & 1}, {3, 1, 1, pads >> 2 & 1, pads >> 3}};
            check_all(make_problem((ImageShape){size, 16 - size, 5}, 7, 1, window, 2, &seed),
                      WINOGRAD_MAX_TILE, 0);
        }
}

static WindowAxis random_axis(uint64_t *seed) {
    int64_t bits = (int64_t)(random_bits(seed) >> 1);
    return (WindowAxis){1 + bits % 6, 1 + bits / 6 % 3, 1 + bits / 18 % 2, bits / 36 % 4, bits / 144 % 4};
}

Test(conv, strides_dilations_and_groups) {
    uint64_t seed = 6;
    for (int64_t i = 0; i < 120; i++) {
        Window window = {random_axis(&seed), random_axis(&seed)};
        int64_t groups = 1 + i % 5;
        check_all(make_problem((ImageShape){11 + i % 3, 11 + i % 2, groups * (1 + i % 3)},
                               groups * (1 + i % 4 * 3), groups, window, 2, &seed),
                  WINOGRAD_MAX_TILE, 0);
    }
}

Test(conv, windows_without_padding) {
    uint64_t seed = 15;
    for (int64_t i = 0; i < 24; i++) {
        Window window = {{2 + i % 4, 1 + i % 3, 1 + i % 2, 0, 0},
                         {1 + i % 5, 1 + i / 12, 1 + i / 6 % 2, 0, 0}};
        int64_t groups = 1 + i / 3 % 2;
        Problem problem = make_problem((ImageShape){12, 15, groups * (1 + i % 4)}, groups * (1 + i), groups,
                                       window, 3, &seed);
        cr_assert(conv_planar_takes(&problem.shape));
        check_all(problem, 0, 0);
    }
}

Test(conv, padding_far_larger_than_the_image) {
    uint64_t seed = 11;
    Window window = {{2, 4000, 3, 4001, 4000}, {3, 5, 1, 9, 9}};
    check_all(make_problem((ImageShape){4, 3, 6}, 6, 6, window, 2, &seed), 0, 0);
}

Test(conv, dense_layers_with_every_count_of_rows) {
    uint64_t seed = 7;
    for (int64_t rows = 1; rows <= 100; rows += rows < 14 ? 1 : 17)
        for (int64_t columns = 1; columns < 140; columns += 16)
            check_all(make_problem((ImageShape){1, 1, rows + 6}, columns, 1, single_point, rows, &seed), 0,
                      0);
}

Test(shared_conv, helpers_split_one_layer, .init = three_threads, .fini = stop_threads) {
    uint64_t seed = 8;
    check_all(make_problem((ImageShape){13, 14, 65}, 67, 1, same_3x3, 2, &seed), WINOGRAD_MAX_TILE, 8);
    for (int64_t outputs = 131; outputs < 200; outputs += 17) /* enough panels for each thread to take some */
        check_all(make_problem((ImageShape){6, 7, 70}, outputs, 1, same_3x3, 1, &seed), WINOGRAD_MAX_TILE, 8);
    check_all(make_problem((ImageShape){19, 19, 99}, 4, 1, single_point, 3, &seed), 0, 0);
    check_all(make_problem((ImageShape){19, 19, 99}, 99, 99, same_3x3, 3, &seed), 0, 0);
    check_all(make_problem((ImageShape){1, 1, 700}, 901, 1, single_point, 1, &seed), 0, 0);
}

Test(shared_conv, every_way_to_split_a_board, .init = three_threads, .fini = stop_threads) {
    uint64_t seed = 12;
    for (int form = 0; form < 4; form++)
        for (int64_t height = 11; height <= 17; height += 6)
            check_schedule(make_problem((ImageShape){height, 11, 24}, 70, 1, same_3x3, 1 + form % 2, &seed),
                           (WinogradSchedule){6, 6, .derives = form % 2, .in_bands = form / 2});
}

Test(shared_conv, many_helpers_share_each_phase, .init = six_threads, .fini = stop_threads) {
    uint64_t seed = 13;
    for (int derives = 0; derives < 2; derives++)
        check_schedule(make_problem((ImageShape){13, 14, 40}, 67, 1, same_3x3, 2, &seed),
                       (WinogradSchedule){5, 5, .derives = derives});
}
