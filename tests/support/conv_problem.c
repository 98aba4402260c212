#include "tests/support/conv_problem.h"

#include "base/integers.h"
#include "base/random.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

const Window same_3x3 = {{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}};
const Window single_point = {{1, 1, 1, 0, 0}, {1, 1, 1, 0, 0}};

static Pool *pool;

void one_thread(void) {
    pool = pool_create(1);
}

void three_threads(void) {
    pool = pool_create(3);
}

void six_threads(void) {
    pool = pool_create(6);
}

void stop_threads(void) {
    pool_destroy(pool);
}

View channels_last(float *data, int64_t images, const ImageShape *image) {
    int64_t row = image->width * image->channels;
    return (View){data,
                  ELEMENT_F32,
                  {4, {images, image->channels, image->height, image->width}},
                  {image->height * row, 1, row, image->channels}};
}

static int64_t output_size(int64_t size, const WindowAxis *axis) {
    return (size + axis->pad_before + axis->pad_after - (axis->size - 1) * axis->dilation - 1) /
               axis->stride +
           1;
}

void solve_plainly(const Problem *problem) {
    const ConvShape *shape = &problem->shape;
    int64_t outputs = shape->out.channels;
    View from = channels_last(problem->in.data, problem->images, &shape->in);
    View to = channels_last(problem->expected.data, problem->images, &shape->out);
    View weights = view_dense(
        problem->weights.data, ELEMENT_F32,
        &(Shape){4,
                 {outputs, shape->in.channels / shape->groups, shape->window.y.size, shape->window.x.size}});
    plain_conv(&shape->window, &to, &from, &weights);
    for (int64_t i = 0; i < problem->expected.count; i++) {
        float sum = problem->expected.data[i] + problem->bias.data[i % outputs] +
                    (problem->has_residual ? problem->residual.data[i] : 0);
        problem->expected.data[i] = activation_apply(&problem->activation, sum);
    }
}

Problem make_problem(ImageShape in, int64_t outputs, int64_t groups, Window window, int64_t images,
                     uint64_t *seed) {
    static const Activation activations[] = {{ACTIVATION_NONE, 0, 0},
                                             {ACTIVATION_CLAMP, 0, INFINITY},
                                             {ACTIVATION_CLAMP, -0.5F, 1},
                                             {ACTIVATION_SILU, 0, 0}};
    ConvShape shape = {
        in, {output_size(in.height, &window.y), output_size(in.width, &window.x), outputs}, groups, window};
    int64_t out_count = images * shape.out.height * shape.out.width * outputs;
    Problem problem = {.shape = shape, .images = images};
    problem.activation = activations[random_bits(seed) % COUNT_OF(activations)];
    problem.has_residual = random_bits(seed) % 2;
    problem.in = array_random(images * in.height * in.width * in.channels, 1, seed);
    problem.weights = array_random(outputs * conv_depth(&shape), 3 / sqrtf((float)conv_depth(&shape)), seed);
    problem.bias = array_random(outputs, 1, seed);
    problem.residual = array_random(out_count, 1, seed);
    problem.expected = array_poisoned(out_count);

    solve_plainly(&problem);
    return problem;
}

void free_problem(Problem *problem) {
    Array *arrays[] = {&problem->in, &problem->weights, &problem->bias, &problem->residual,
                       &problem->expected};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        array_free(arrays[i]);
}

static void run_task(void *context, int64_t begin, int64_t end, int worker) {
    (void)begin;
    (void)end;
    (void)worker;
    const ConvJob *job = context;
    job->conv->method->run(job->conv, job->call);
}

WeightCost flat_cost(double multiply_adds) {
    return (WeightCost){.cached = multiply_adds, .uncached = multiply_adds};
}

Array solve(const Problem *problem, Conv conv, const WinogradSchedule *forced) {
    conv.shape = problem->shape;
    conv.activation = problem->activation;
    Array packed = array_poisoned(conv_packed_floats(&conv));
    memset(packed.data, 0, packed.count * sizeof(float));
    conv_pack(&conv, problem->weights.data, problem->bias.data, packed.data);
    for (int images = 0; forced && images < WINOGRAD_SCHEDULED_IMAGES; images++)
        for (int parts = 0; parts < WINOGRAD_MAX_PARTS; parts++)
            conv.schedules.best[images][parts] = *forced;
    int64_t stride = round_up(conv.method->scratch_floats(&conv, problem->images), 2);
    Array scratch = array_poisoned(stride * pool_threads(pool));
    Array out = array_poisoned(problem->expected.count);
    ConvCall call = {problem->in.data,
                     problem->has_residual ? problem->residual.data : NULL,
                     out.data,
                     problem->images,
                     pool,
                     0,
                     scratch.data,
                     stride,
                     pool_threads(pool),
                     NULL};
    pool_run(pool, 1, run_task, &(ConvJob){&conv, &call});
    array_free(&packed);
    array_free(&scratch);
    return out;
}

static double tolerance_of(const ConvMethod *method, const ConvShape *shape) {
    /* Rounding to int16_matrix.h's norms gives a product of depth d a standard error of 1e-5 times the root
     * of d. Tiles of 6 magnify that 23 times on average, and up to 45 times in a corner. */
    const double six_errors = 6e-5;
    const double magnification = 45;
    if (method == &conv_winograd_int16)
        return six_errors * magnification * sqrt((double)shape->in.channels);
    if (method == &conv_gemm_int16)
        return six_errors * sqrt((double)conv_depth(shape));
    if (method == &conv_amx_bf16)
        return 2e-2;
    if (method == &conv_amx_bf16x3 || method == &conv_winograd)
        return 4e-5;
    return 3e-6;
}

void check(const Problem *problem, Conv conv, const WinogradSchedule *forced) {
    Array out = solve(problem, conv, forced);
    double error = array_error(&problem->expected, &out);
    const ConvShape *shape = &problem->shape;
    cr_assert(
        error <= tolerance_of(conv.method, shape),
        "%s on %s is off by %g: %ld images of %ldx%ld, %ld->%ld in %ld groups, window %ldx%ld, tiles to %d",
        conv.method->name, conv.isa ? conv.isa->name : "OpenBLAS", error, problem->images, shape->in.height,
        shape->in.width, shape->in.channels, shape->out.channels, shape->groups, shape->window.y.size,
        shape->window.x.size, conv.max_tile);
    array_free(&out);
}
