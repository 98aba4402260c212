/* Convolutions on seeded data, and how far a method is from the plain kernels on them. */
#pragma once

#include "kernels/cpu/conv/conv.h"
#include "tests/support/arrays.h"

/* One convolution's data, and its answer from the plain kernels. */
typedef struct {
    ConvShape shape;
    int64_t images;
    Activation activation;
    bool has_residual;
    Array in, weights, bias, residual, expected;
} Problem;

extern const Window same_3x3, single_point;

/* A suite's set-up and tear-down. */
void one_thread(void);
void three_threads(void);
void six_threads(void);
void stop_threads(void);

View channels_last(float *data, int64_t images, const ImageShape *image);
WeightCost flat_cost(double multiply_adds);

Problem make_problem(ImageShape in, int64_t outputs, int64_t groups, Window window, int64_t images,
                     uint64_t *seed);
void free_problem(Problem *problem);

/* Finds `expected` again, for a test that has changed the data. */
void solve_plainly(const Problem *problem);

/* With `forced`, Winograd runs that way whatever the images and threads. The caller frees the result. */
Array solve(const Problem *problem, Conv conv, const WinogradSchedule *forced);

/* Fails the test unless that is within the method's tolerance. */
void check(const Problem *problem, Conv conv, const WinogradSchedule *forced);
