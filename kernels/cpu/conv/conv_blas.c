/* im2col and OpenBLAS. Weights are [O][KH][KW][C / groups]. */
#include "base/integers.h"
#include "kernels/cpu/conv/blas.h"
#include "kernels/cpu/conv/im2col.h"

#include <cblas.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCK_ROWS = 192 };

static __typeof__(cblas_sgemm) *sgemm;
static char failure[512];

static void open_library(void) {
    /* Read when the library loads. Our pool supplies the threads. */
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    void *library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(failure, sizeof failure, "%s; install libopenblas0-pthread", dlerror());
        return;
    }
    __typeof__(openblas_get_parallel) *threading = dlsym(library, "openblas_get_parallel");
    __typeof__(openblas_set_num_threads) *set_threads = dlsym(library, "openblas_set_num_threads");
    if (!threading || !set_threads || threading() == OPENBLAS_SEQUENTIAL) {
        snprintf(
            failure, sizeof failure,
            "this OpenBLAS is a serial build, which can give wrong results when threads call it at once; "
            "install libopenblas0-pthread");
        return;
    }
    set_threads(1);
    sgemm = dlsym(library, "cblas_sgemm");
    if (!sgemm)
        snprintf(failure, sizeof failure, "this OpenBLAS has no cblas_sgemm; install libopenblas0-pthread");
}

const char *blas_load(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    return sgemm ? NULL : failure;
}

static int64_t weight_floats(const Conv *conv) {
    return conv->shape.out.channels * conv_depth(&conv->shape);
}

static void pack(const Conv *conv, const float *weights, float *packed) {
    int64_t depth = conv_depth(&conv->shape);
    for (int64_t k = 0; k < depth; k++) {
        int64_t source = im2col_weight_index(&conv->shape, k);
        for (int64_t channel = 0; channel < conv->shape.out.channels; channel++)
            packed[channel * depth + k] = weights[channel * depth + source];
    }
}

static int64_t scratch_floats(const Conv *conv, int64_t images) {
    (void)images;
    return im2col_floats(&conv->shape, BLOCK_ROWS);
}

static void finish_rows(const Conv *conv, const ConvCall *call, int64_t first, int64_t rows) {
    int64_t channels = conv->shape.out.channels;
    for (int64_t row = first; row < first + rows; row++)
        for (int64_t channel = 0; channel < channels; channel++) {
            int64_t at = row * channels + channel;
            float sum = call->out[at] + conv->bias[channel] + (call->residual ? call->residual[at] : 0);
            call->out[at] = activation_apply(&conv->activation, sum);
        }
}

/* An item is one output cell. */
static void multiply(void *context, int64_t begin, int64_t end, int worker) {
    const Conv *conv = ((const ConvJob *)context)->conv;
    const ConvCall *call = ((const ConvJob *)context)->call;
    const ConvShape *shape = &conv->shape;
    int64_t depth = conv_depth(shape);
    int64_t columns = shape->out.channels / shape->groups;
    for (int64_t first = begin; first < end; first += BLOCK_ROWS) {
        int64_t rows = min_i64(BLOCK_ROWS, end - first);
        for (int64_t group = 0; group < shape->groups; group++) {
            Im2colRows in = im2col_rows(shape, call->in, group, first, rows,
                                        call->scratch + worker * call->scratch_stride);
            sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (blasint)rows, (blasint)columns, (blasint)depth, 1,
                  in.data, (blasint)in.stride, conv->weights + group * columns * depth, (blasint)depth, 0,
                  call->out + first * shape->out.channels + group * columns, (blasint)shape->out.channels);
        }
        finish_rows(conv, call, first, rows);
    }
}

static void run(const Conv *conv, const ConvCall *call) {
    int64_t cells = call->images * conv->shape.out.height * conv->shape.out.width;
    pool_share(call->pool, call->worker, cells, weight_floats(conv), multiply, &(ConvJob){conv, call});
}

const ConvMethod conv_blas = {.name = "blas",
                              .weight_floats = weight_floats,
                              .pack = pack,
                              .scratch_floats = scratch_floats,
                              .run = run};
