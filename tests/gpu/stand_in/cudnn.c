/* A stand-in for the few cuDNN calls that the server makes. Its best algorithm never fits the
 * workspace, and like the real one it rounds FP32 to TF32 unless told not to. Like the real one too,
 * it loads its engines and cuBLASLt only for a convolution, and aborts if one is missing. */
#include "tests/gpu/stand_in/numbers.h"

#include <cudnn.h>
#include <dlfcn.h>
#include <stdio.h>

enum { WORKSPACE_BYTES = 4096, MAX_WARM_BATCH = 1 << 16 };

struct cudnnContext {
    CUstream stream;
    bool is_warm[MAX_WARM_BATCH];
};

struct cudnnTensorStruct {
    cudnnDataType_t type;
    int n, c, h, w;
};

struct cudnnFilterStruct {
    struct cudnnTensorStruct sizes;
};

struct cudnnConvolutionStruct {
    int pad[2], stride[2], dilation[2];
    cudnnMathType_t math;
};

size_t cudnnGetVersion(void) {
    return CUDNN_VERSION;
}

size_t cudnnGetCudartVersion(void) {
    ENTER("cudnnGetCudartVersion", NEEDS_NOTHING);
    return (size_t)stand_in_setting("cudnn_cuda", CUDA_VERSION);
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    return status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH ? "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH"
                                                              : "CUDNN_STATUS_EXECUTION_FAILED";
}

#define LIFETIME(kind, Type, object, needs)                                                                  \
    cudnnStatus_t cudnnCreate##kind(Type *(object)) { /* NOLINT(bugprone-macro-parentheses) */               \
        ENTER("cudnnCreate" #kind, needs);                                                                   \
        *(object) = calloc(1, sizeof **(object));                                                            \
        return *(object) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_ALLOC_FAILED;                                 \
    }                                                                                                        \
    cudnnStatus_t cudnnDestroy##kind(Type object) {                                                          \
        free(object);                                                                                        \
        ENTER("cudnnDestroy" #kind, needs);                                                                  \
        return CUDNN_STATUS_SUCCESS;                                                                         \
    }
LIFETIME(, cudnnHandle_t, handle, NEEDS_CONTEXT)
LIFETIME(TensorDescriptor, cudnnTensorDescriptor_t, tensorDesc, NEEDS_NOTHING)
LIFETIME(FilterDescriptor, cudnnFilterDescriptor_t, filterDesc, NEEDS_NOTHING)
LIFETIME(ConvolutionDescriptor, cudnnConvolutionDescriptor_t, convDesc, NEEDS_NOTHING)

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    ENTER("cudnnSetStream", NEEDS_CONTEXT);
    stand_in_hold_context();
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensorDesc, cudnnTensorFormat_t format,
                                         cudnnDataType_t dataType, int n, int c, int h, int w) {
    ENTER("cudnnSetTensor4dDescriptor", NEEDS_NOTHING);
    REQUIRE(format == CUDNN_TENSOR_NHWC && n > 0 && c > 0 && h > 0 && w > 0, "this tensor is not modelled");
    *tensorDesc = (struct cudnnTensorStruct){dataType, n, c, h, w};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filterDesc, cudnnDataType_t dataType,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
    ENTER("cudnnSetFilter4dDescriptor", NEEDS_NOTHING);
    REQUIRE(format == CUDNN_TENSOR_NHWC && k > 0 && c > 0 && h > 0 && w > 0, "this filter is not modelled");
    filterDesc->sizes = (struct cudnnTensorStruct){dataType, k, c, h, w};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convDesc, int pad_h, int pad_w,
                                              int u, int v, int dilation_h, int dilation_w,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t computeType) {
    ENTER("cudnnSetConvolution2dDescriptor", NEEDS_NOTHING);
    REQUIRE(mode == CUDNN_CROSS_CORRELATION && computeType == CUDNN_DATA_FLOAT && pad_h >= 0 && pad_w >= 0,
            "this convolution is not modelled");
    *convDesc =
        (struct cudnnConvolutionStruct){{pad_h, pad_w}, {u, v}, {dilation_h, dilation_w}, CUDNN_DEFAULT_MATH};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convDesc, cudnnMathType_t mathType) {
    ENTER("cudnnSetConvolutionMathType", NEEDS_NOTHING);
    convDesc->math = mathType;
    return CUDNN_STATUS_SUCCESS;
}

typedef struct {
    struct cudnnTensorStruct in, filter, out;
    struct cudnnConvolutionStruct conv;
    const void *x, *w;
    void *y, *workspace;
} Forward;

static Forward checked(cudnnTensorDescriptor_t in, cudnnFilterDescriptor_t filter,
                       cudnnConvolutionDescriptor_t conv, cudnnTensorDescriptor_t out) {
    const struct cudnnTensorStruct *f = &filter->sizes;
    REQUIRE(
        in->type == f->type && in->type == out->type && in->n == out->n && in->c == f->c && out->c == f->n &&
            out->h == 1 + (in->h + 2 * conv->pad[0] - (f->h - 1) * conv->dilation[0] - 1) / conv->stride[0] &&
            out->w == 1 + (in->w + 2 * conv->pad[1] - (f->w - 1) * conv->dilation[1] - 1) / conv->stride[1],
        "a convolution's descriptors disagree");
    return (Forward){.in = *in, .filter = *f, .out = *out, .conv = *conv};
}

static void load_or_abort(const char *name) {
    if (dlopen(name, RTLD_NOW | RTLD_LOCAL))
        return;
    fprintf(stderr, "Invalid handle. Cannot load a symbol of %s\n", name);
    abort();
}

static void load_late_parts(void) {
    char cublas_lt[64];
    snprintf(cublas_lt, sizeof cublas_lt, "libcublasLt.so.%ld",
             stand_in_setting("cudnn_cuda", CUDA_VERSION) / 1000);
    load_or_abort("libcudnn_engines_precompiled.so.9");
    load_or_abort("libcudnn_engines_runtime_compiled.so.9");
    load_or_abort("libcudnn_heuristic.so.9");
    load_or_abort(cublas_lt);
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc,
                                                     cudnnFilterDescriptor_t filterDesc,
                                                     cudnnConvolutionDescriptor_t convDesc,
                                                     cudnnTensorDescriptor_t destDesc,
                                                     const int requestedAlgoCount, int *returnedAlgoCount,
                                                     cudnnConvolutionFwdAlgoPerf_t *perfResults) {
    ENTER("cudnnGetConvolutionForwardAlgorithm_v7", NEEDS_CONTEXT);
    load_late_parts();
    checked(srcDesc, filterDesc, convDesc, destDesc);
    REQUIRE(handle && requestedAlgoCount >= 3, "too few algorithms were asked for");
    perfResults[0] = (cudnnConvolutionFwdAlgoPerf_t){.algo = CUDNN_CONVOLUTION_FWD_ALGO_FFT};
    perfResults[1] = (cudnnConvolutionFwdAlgoPerf_t){.algo = CUDNN_CONVOLUTION_FWD_ALGO_DIRECT,
                                                     .status = CUDNN_STATUS_NOT_SUPPORTED};
    perfResults[2] =
        (cudnnConvolutionFwdAlgoPerf_t){.algo = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM};
    *returnedAlgoCount = 3;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc,
                                                      cudnnFilterDescriptor_t wDesc,
                                                      cudnnConvolutionDescriptor_t convDesc,
                                                      cudnnTensorDescriptor_t yDesc,
                                                      cudnnConvolutionFwdAlgo_t algo, size_t *sizeInBytes) {
    (void)handle;
    ENTER("cudnnGetConvolutionForwardWorkspaceSize", NEEDS_CONTEXT);
    checked(xDesc, wDesc, convDesc, yDesc);
    *sizeInBytes = algo == CUDNN_CONVOLUTION_FWD_ALGO_FFT ? (size_t)1 << 32 : WORKSPACE_BYTES;
    return CUDNN_STATUS_SUCCESS;
}

static size_t count_of(const struct cudnnTensorStruct *tensor) {
    return (size_t)tensor->n * (size_t)tensor->c * (size_t)tensor->h * (size_t)tensor->w;
}

static float convolve_at(const Forward *f, const float *image, const float *filter, int out_y, int out_x) {
    float sum = 0;
    for (int tap = 0; tap < f->filter.h * f->filter.w; tap++) {
        int y = out_y * f->conv.stride[0] + tap / f->filter.w * f->conv.dilation[0] - f->conv.pad[0];
        int x = out_x * f->conv.stride[1] + tap % f->filter.w * f->conv.dilation[1] - f->conv.pad[1];
        if (y >= 0 && y < f->in.h && x >= 0 && x < f->in.w)
            sum += dot(image + (size_t)(y * f->in.w + x) * (size_t)f->in.c,
                       filter + (size_t)tap * (size_t)f->in.c, f->in.c);
    }
    return sum;
}

static void run_forward(const void *data) {
    const Forward *f = data;
    bool is_half = f->in.type == CUDNN_DATA_HALF;
    float *in = widened(f->x, is_half, count_of(&f->in));
    float *weights = widened(f->w, is_half, count_of(&f->filter));
    if (f->conv.math != CUDNN_FMA_MATH) {
        keep_ten_bits(in, count_of(&f->in));
        keep_ten_bits(weights, count_of(&f->filter));
    }
    memset(f->workspace, 0, WORKSPACE_BYTES);
    size_t index = 0;
    for (size_t image = 0; image < count_of(&f->in); image += count_of(&f->in) / (size_t)f->in.n)
        for (int cell = 0; cell < f->out.h * f->out.w; cell++)
            for (size_t filter = 0; filter < count_of(&f->filter);
                 filter += count_of(&f->filter) / (size_t)f->out.c) {
                float sum = convolve_at(f, in + image, weights + filter, cell / f->out.w, cell % f->out.w);
                if (is_half)
                    ((uint16_t *)f->y)[index++] = half_from_float(sum);
                else
                    ((float *)f->y)[index++] = sum;
            }
    free(in);
    free(weights);
    stand_in_note_run("cudnnConvolutionForward");
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t xDesc,
                                      const void *x, cudnnFilterDescriptor_t wDesc, const void *w,
                                      cudnnConvolutionDescriptor_t convDesc, cudnnConvolutionFwdAlgo_t algo,
                                      void *workSpace, size_t workSpaceSizeInBytes, const void *beta,
                                      cudnnTensorDescriptor_t yDesc, void *y) {
    ENTER("cudnnConvolutionForward", NEEDS_CONTEXT);
    Forward f = checked(xDesc, wDesc, convDesc, yDesc);
    REQUIRE(*(const float *)alpha == 1 && *(const float *)beta == 0, "scaling is not modelled");
    REQUIRE(algo == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM &&
                workSpaceSizeInBytes >= WORKSPACE_BYTES,
            "that algorithm cannot run");
    bool *is_warm = &handle->is_warm[f.in.n % MAX_WARM_BATCH];
    REQUIRE(*is_warm || !stand_in_is_capturing(handle->stream), "cuDNN would load code during a capture");
    *is_warm = true;
    size_t width = f.in.type == CUDNN_DATA_HALF ? 2 : 4;
    f.x = x;
    f.w = w;
    f.y = y;
    f.workspace = workSpace;
    stand_in_check_range("cuDNN's input", (uintptr_t)x, width * count_of(&f.in), 16);
    stand_in_check_range("cuDNN's filter", (uintptr_t)w, width * count_of(&f.filter), 16);
    stand_in_check_range("cuDNN's output", (uintptr_t)y, width * count_of(&f.out), 16);
    stand_in_check_range("cuDNN's workspace", (uintptr_t)workSpace, workSpaceSizeInBytes, 128);
    stand_in_enqueue(handle->stream, run_forward, &f, sizeof f);
    return CUDNN_STATUS_SUCCESS;
}
