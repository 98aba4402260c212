/* The norms and the libraries' epilogue against plain loops, on lines that straddle runs, warps and blocks.
 */
#include "base/integers.h"
#include "model/backends/cuda/gpu/modules.h"
#include "tests/gpu/device_numbers.h"

#include <math.h>

enum { POSITIONS = 3, SECOND_POSITION = 1 << 1 };

static void open_with_lines(void) {
    open_device();
    MUST(modules_load(context, EXPERIMENT_norm, error));
    MUST(modules_load(context, EXPERIMENT_epilogue, error));
}

TestSuite(gpu_lines, .init = open_with_lines, .fini = close_device);

static const Activation activations[] = {
    {ACTIVATION_NONE, 0, 0}, {ACTIVATION_CLAMP, 0, INFINITY}, {ACTIVATION_SILU, 0, 0}};

/* `out.host` and `sum.host` get the plain loops' answers. */
typedef struct {
    int lines, length;
    Numbers out, sum, in, residual, gains, shifts;
    uint64_t flags;
} Trial;

static Storage storage_by_bit(int variant, int bit) {
    return variant >> bit & 1 ? STORAGE_F16 : STORAGE_F32;
}

/* `variant` picks the storages, and whether there is a residual. */
static Trial prepare(int lines, int length, int variant) {
    int64_t count = (int64_t)lines * length;
    Trial trial = {.lines = lines, .length = length, .flags = upload_clear_flags(POSITIONS)};
    trial.out = numbers_for(POSITIONS, count, storage_by_bit(variant, 0), NAN);
    trial.in = numbers_for(POSITIONS, count, storage_by_bit(variant, 1), 3);
    if (variant % 5 != 0)
        trial.residual = numbers_for(POSITIONS, count, storage_by_bit(variant, 2), 1);
    return trial;
}

static void release(Trial *trial) {
    Numbers *all[] = {&trial->out, &trial->sum, &trial->in, &trial->residual, &trial->gains, &trial->shifts};
    for (int i = 0; i < COUNT_OF(all); i++)
        free(all[i]->host);
    free_uploads();
}

static View lines_of(const Trial *trial, float *data, int64_t between, int64_t along) {
    return (View){
        data, ELEMENT_F32, {2, {(int64_t)POSITIONS * trial->lines, trial->length}}, {between, along}};
}

static View whole(const Trial *trial, float *data) {
    return lines_of(trial, data, trial->length, 1);
}

static void compare(const Trial *trial, KernelId kernel, const Numbers *expected, unsigned flagged) {
    const char *name = cuda_kernels[kernel].name;
    int64_t count = expected->device.position_stride;
    float *got = download_numbers(&expected->device, POSITIONS * count);
    cr_assert_eq(download_flags(trial->flags, POSITIONS), flagged, "%s has flagged wrongly", name);
    float share = expected->device.storage == STORAGE_F16 ? 5e-4F : 1e-5F;
    for (int64_t i = 0; i < POSITIONS * count; i++)
        cr_assert(fabsf(got[i] - expected->host[i]) <= 1e-5F + share * fabsf(expected->host[i]) ||
                      flagged & 1U << i / count,
                  "%s, %d lines of %d: [%d] is %g, not %g", name, trial->lines, trial->length, (int)i, got[i],
                  expected->host[i]);
    free(got);
}

static void divide_by_root_mean_square(const Trial *trial, float epsilon, float *out, const float *in) {
    for (int64_t start = 0; start < (int64_t)POSITIONS * trial->lines * trial->length;
         start += trial->length) {
        double squares = 0;
        for (int i = 0; i < trial->length; i++)
            squares += (double)in[start + i] * in[start + i];
        for (int i = 0; i < trial->length; i++)
            out[start + i] = (float)(in[start + i] / sqrt(squares / trial->length + epsilon));
    }
}

static void normalise_in_plain_loops(const Trial *trial, NormRule rule, float *sums) {
    View out = whole(trial, trial->out.host);
    View sum = whole(trial, sums);
    plain_affine(&activations[0], &sum,
                 (View[AFFINE_OPERANDS]){whole(trial, trial->in.host), lines_of(trial, &rule.in_scale, 0, 0),
                                         whole(trial, trial->residual.host)});
    if (rule.centres)
        plain_line(LINE_NORMALIZE, 1, rule.epsilon, &out, &sum);
    else
        divide_by_root_mean_square(trial, rule.epsilon, trial->out.host, sums);
    plain_affine(&rule.activation, &out,
                 (View[AFFINE_OPERANDS]){out, lines_of(trial, trial->gains.host, 0, 1),
                                         lines_of(trial, trial->shifts.host, 0, 1)});
}

static void check_norm(Trial *trial, NormRule rule, unsigned flagged) {
    NormParams params = {trial->out.device,
                         trial->sum.device,
                         trial->in.device,
                         trial->residual.device,
                         trial->gains.device.data,
                         trial->shifts.device.data,
                         trial->flags,
                         trial->lines,
                         trial->length,
                         rule};
    KernelId kernel = trial->length % CUDA_RUN == 0 ? KERNEL_norm_runs : KERNEL_norm_ragged;
    int64_t warps = NORM_THREADS / CUDA_WARP;
    LaunchShape shape = {divide_up(trial->lines, warps), POSITIONS, NORM_THREADS, warps * trial->length * 4};
    MUST(context_launch(context, kernel, shape, &params, stream, error));

    if (!trial->sum.host)
        trial->sum.host =
            calloc((size_t)POSITIONS * (size_t)trial->out.device.position_stride, sizeof(float));
    normalise_in_plain_loops(trial, rule, trial->sum.host);
    compare(trial, kernel, &trial->out, flagged);
    if (params.sum.data)
        compare(trial, kernel, &trial->sum, flagged);
    release(trial);
}

Test(gpu_lines, norms_of_every_kind) {
    static const int lengths[] = {2, 7, 8, 31, 33, 96, 256, 257, 264, 1024, NORM_MAX_LENGTH};
    static const int lines[] = {1, 4, 5, 9};
    for (int i = 0; i < COUNT_OF(lengths) * COUNT_OF(lines); i++) {
        Trial trial = prepare(lines[i / COUNT_OF(lengths)], lengths[i % COUNT_OF(lengths)], i);
        if (i % 3 == 0)
            trial.sum = numbers_for(POSITIONS, trial.out.device.position_stride, storage_by_bit(i, 3), NAN);
        if (i % 7 != 0)
            trial.gains = numbers(trial.length, STORAGE_F32, 2);
        if (i % 4 != 0)
            trial.shifts = numbers(trial.length, STORAGE_F32, 1);
        check_norm(&trial, (NormRule){0.75F, 0.1F, i / 3 % 2, activations[i / 2 % COUNT_OF(activations)]}, 0);
    }
}

Test(gpu_lines, a_norm_that_overflows_flags_only_its_own_position) {
    enum { FP32_TO_FP16 = 1 };
    for (int length = 7; length <= 8; length++) {
        Trial trial = prepare(2, length, 0);
        set_number(&trial.in, (int64_t)2 * length, 1e30F); /* its square does */
        check_norm(&trial, (NormRule){1, 1e-5F, false, activations[0]}, SECOND_POSITION);

        trial = prepare(2, length, FP32_TO_FP16);
        trial.sum = numbers_for(POSITIONS, (int64_t)2 * length, STORAGE_F16, NAN);
        set_number(&trial.in, (int64_t)2 * length, 7e4F);
        check_norm(&trial, (NormRule){1, 1e-5F, true, activations[0]}, SECOND_POSITION);
    }
}

static void check_epilogue(Trial *trial, Activation activation, unsigned flagged) {
    trial->shifts = numbers(trial->length, STORAGE_F32, 1);
    EpilogueParams params = {.out = trial->out.device,
                             .product = trial->in.device,
                             .residual = trial->residual.device,
                             .bias = trial->shifts.device.data,
                             .flags = trial->flags,
                             .runs = trial->lines * trial->length / CUDA_RUN,
                             .runs_in_row = trial->length / CUDA_RUN,
                             .activation = activation};
    LaunchShape shape = {divide_up(params.runs, CUDA_BLOCK), POSITIONS, CUDA_BLOCK, 0};
    MUST(context_launch(context, KERNEL_epilogue, shape, &params, stream, error));

    View out = whole(trial, trial->out.host);
    plain_affine(&activation, &out,
                 (View[AFFINE_OPERANDS]){whole(trial, trial->in.host),
                                         {0},
                                         lines_of(trial, trial->shifts.host, 0, 1),
                                         whole(trial, trial->residual.host)});
    compare(trial, KERNEL_epilogue, &trial->out, flagged);
    release(trial);
}

Test(gpu_lines, epilogues_that_straddle_a_block) {
    static const int lines[] = {1, 85, 86, 256, 257};
    for (int i = 0; i < 3 * COUNT_OF(lines); i++) {
        Trial trial = prepare(lines[i / 3], CUDA_RUN * (1 + i % 3), i);
        check_epilogue(&trial, activations[i / 2 % COUNT_OF(activations)], 0);
    }
}

Test(gpu_lines, an_epilogue_flags_an_overflow_even_behind_a_relu) {
    enum { FP32_TO_FP16 = 1, FP16_TO_FP32 = 2 };
    Trial trial = prepare(2, CUDA_RUN, FP16_TO_FP32);
    set_number(&trial.in, 2 * CUDA_RUN + 5, -INFINITY);
    check_epilogue(&trial, activations[1], SECOND_POSITION);

    trial = prepare(2, CUDA_RUN, FP32_TO_FP16);
    set_number(&trial.in, 2 * CUDA_RUN + 5, 7e4F);
    check_epilogue(&trial, activations[1], SECOND_POSITION);
}
