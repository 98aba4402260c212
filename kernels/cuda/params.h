/* What the host tells each GPU kernel. Shared by C, nvcc and the tests' stand-in driver.
 *
 * A kernel takes one struct of pointers and scalars. Whatever grows with the network or the game
 * (masks, shapes, tables) is in device memory. Unless a kernel says otherwise, blockIdx.y is the
 * position. */
#pragma once

#include "kernels/packed_run.h"
#include "kernels/plain/plain.h"

#include <assert.h>

/* The host holds a device address as a number, so that it cannot read through it by mistake. */
#ifdef __cplusplus
#define DEVICE(type) type *
#else
#define DEVICE(type) uint64_t
#endif

enum { CUDA_MAX_PARAMETER_BYTES = 256, CUDA_WARP = 32, CUDA_BLOCK = 256, CUDA_CHUNK_BYTES = 16 };

/* The channels that a thread finishes at once. */
enum { CUDA_RUN = 8 };

typedef enum { STORAGE_F32, STORAGE_F16, STORAGE_I64 } Storage;

typedef struct {
    DEVICE(void) data;       /* null for an absent operand */
    int32_t position_stride; /* in elements; 0 for a constant */
    Storage storage;
} DeviceTensor;

/* One word for each position. A kernel sets it if only the CPU can give the right answer or the
 * right error: FP16 overflowed, an index was out of range, or a result is not finite. */
typedef uint32_t RedoFlag;

enum { AXES_MAX_TENSORS = 1 + AFFINE_OPERANDS };

/* How several tensors are walked together, innermost axis first. */
typedef struct {
    int32_t rank, count;
    struct {
        int32_t size, strides[AXES_MAX_TENSORS];
    } axes[VIEW_MAX_RANK];
} Axes;

/* For affine, map, copy, gather, scatter and random. Tensor 0 is the output. */
typedef struct {
    DeviceTensor tensors[AXES_MAX_TENSORS];
    DEVICE(const Axes) axes;
    DEVICE(RedoFlag) flags;
    DEVICE(const uint64_t) seeds;
    Activation activation;
    MapOp op;
    int32_t size, stride; /* of the axis that a gather or scatter indexes */
    uint32_t salt;        /* tells one random step from another */
} ElementwiseParams;

/* For reduce and line. `outer` walks the results and `inner` what is behind each, over out and in. */
typedef struct {
    DeviceTensor out, in;
    DEVICE(const Axes) outer;
    DEVICE(const Axes) inner;
    DEVICE(RedoFlag) flags;
    ReduceOp reduce;
    LineOp line;
    float epsilon;
    int32_t results_per_block, inner_is_adjacent;
} ReduceParams;

enum { MATMUL_TILE = 32 };

typedef struct {
    DeviceTensor out, a, b;
    DEVICE(const Axes) matrices;
    int32_t rows, columns, depth;
    int32_t out_strides[2], a_strides[2], b_strides[2];
} MatmulParams;

typedef struct {
    int32_t in, out, size, stride, dilation, pad_before, pad_after;
} DeviceWindowAxis;

/* For pooling, and for convolutions that are grouped or whose weights are computed. */
typedef struct {
    DeviceTensor out, in, weights, residual; /* the residual lies as the output does */
    DEVICE(const float) bias;
    DEVICE(RedoFlag) flags;
    int32_t out_strides[4], in_strides[4], weight_strides[4];
    DeviceWindowAxis y, x;
    int32_t images, channels, group_inputs, group_outputs;
    PoolingOp pooling;
    Activation activation;
} WindowParams;

/* For the conv_ kernels. See conv.cuh. */
typedef struct {
    DEVICE(const void) in;
    DEVICE(const void) weights;
    DEVICE(const float) bias;
    DeviceTensor out, residual;
    DEVICE(RedoFlag) flags;
    DeviceWindowAxis y, x;
    int32_t rows, rows_per_position, in_channels, out_channels;
    Activation activation;
} ConvParams;

/* Copies rows of `channels` into rows of `padded_channels`, which end in zeros. */
typedef struct {
    DeviceTensor out, in;
    DEVICE(RedoFlag) flags;
    int32_t rows, channels, padded_channels;
} PadParams;

typedef struct {
    DEVICE(const float) weights; /* [inputs][outputs] */
    DEVICE(const float) bias;
    int32_t outputs;
    Activation activation;
} SmallDense;

enum { SQUEEZE_THREADS = 512, SQUEEZE_MAX_FLOATS = 8192, NO_SHIFT = -1 };

/* See squeeze_excite.cuh. */
typedef struct {
    DeviceTensor out, in, residual;
    DEVICE(RedoFlag) flags;
    SmallDense squeeze, excite;
    int32_t cells, channels;
    int32_t scale_start, shift_start; /* among the excite layer's outputs */
    Activation gate, activation;
} SqueezeExciteParams;

/* An upload starts with one of these for each position. Offsets are in words from its start. */
typedef struct {
    uint64_t seed;
    uint32_t input_offset, is_packed;
    uint32_t mask_offset; /* one bit for each action; 0 if all are allowed */
    uint32_t wants_probabilities;
} PositionHeader;

/* Where an input or a result stands in the arena. It is row-major there, and never FP16. */
typedef struct {
    DEVICE(uint32_t) data;
    int32_t position_stride, words, room; /* in words; `room` is what it takes of a record */
    int32_t is_float;
} DevicePort;

typedef struct {
    DEVICE(const uint32_t) upload;
    DEVICE(const DevicePort) inputs;
    DEVICE(RedoFlag) flags;
    DEVICE(uint64_t) seeds;
    int32_t input_count, positions; /* the bucket's positions past these get zeros */
} UnpackParams;

/* In a download, each position's record follows its flag and a word of padding. */
enum { DOWNLOAD_HEADER_WORDS = 2 };

typedef struct {
    DEVICE(uint32_t) download;
    DEVICE(const uint32_t) upload;
    DEVICE(const DevicePort) results;
    DEVICE(const RedoFlag) flags;
    DEVICE(const int32_t) branch_sizes;
    uint64_t wanted;
    int32_t result_count, position_words;
    int32_t policy, branch_count, holds_probabilities;
} CollectParams;

/* Name, element, tile rows and columns, 16-byte chunks of depth in a stage, and warps along the
 * rows, the columns and the depth. Small tiles spread a lone position over many multiprocessors,
 * and split the depth among their warps. */
#define CUDA_CONV_KERNELS(X)                                                                                 \
    X(conv_f16_16x16, __half, 16, 16, 32, 1, 1, 4)                                                           \
    X(conv_f16_32x32, __half, 32, 32, 16, 1, 1, 4)                                                           \
    X(conv_f16_64x64, __half, 64, 64, 8, 2, 2, 1)                                                            \
    X(conv_f16_128x64, __half, 128, 64, 4, 2, 2, 1)                                                          \
    X(conv_f16_128x128, __half, 128, 128, 4, 2, 4, 1)                                                        \
    X(conv_f32_16x16, float, 16, 16, 32, 1, 1, 4)                                                            \
    X(conv_f32_32x32, float, 32, 32, 16, 1, 1, 4)                                                            \
    X(conv_f32_64x64, float, 64, 64, 8, 2, 2, 1)

#define CUDA_OTHER_KERNELS(X)                                                                                \
    X(affine, ElementwiseParams)                                                                             \
    X(map, ElementwiseParams)                                                                                \
    X(copy, ElementwiseParams)                                                                               \
    X(gather, ElementwiseParams)                                                                             \
    X(scatter, ElementwiseParams)                                                                            \
    X(uniform, ElementwiseParams)                                                                            \
    X(reduce, ReduceParams)                                                                                  \
    X(line, ReduceParams)                                                                                    \
    X(matmul, MatmulParams)                                                                                  \
    X(pooling, WindowParams)                                                                                 \
    X(direct_conv, WindowParams)                                                                             \
    X(pad_channels, PadParams)                                                                               \
    X(squeeze_excite, SqueezeExciteParams)                                                                   \
    X(unpack, UnpackParams)                                                                                  \
    X(collect, CollectParams)

#define CUDA_CHECK_PARAMETERS(name, Params)                                                                  \
    static_assert(sizeof(Params) < CUDA_MAX_PARAMETER_BYTES, #name " must take its tables by device "        \
                                                                   "pointer");
CUDA_OTHER_KERNELS(CUDA_CHECK_PARAMETERS)
CUDA_CHECK_PARAMETERS(conv, ConvParams)

/* Three stages of every tile fit in the 64 KB of shared memory that Turing allows a block. */
enum { CONV_STAGES = 3 };
#define CONV_SHARED_BYTES(rows, columns, chunks)                                                             \
    (CONV_STAGES * ((rows) + (columns)) * ((chunks) + 1) * CUDA_CHUNK_BYTES)
