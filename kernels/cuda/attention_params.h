/* What the host tells the kernels of attention.cu. */
#pragma once

#include "kernels/cuda/params.h"

/* The matrices of one head. All from the bias on may be absent. */
typedef enum {
    ATTENTION_OUT,     /* [queries][value width] */
    ATTENTION_QUERIES, /* [queries][key width] */
    ATTENTION_KEYS,    /* [keys][key width] */
    ATTENTION_VALUES,  /* [keys][value width] */
    ATTENTION_BIAS,    /* [queries][keys], as are the next two */
    ATTENTION_SECOND_BIAS,
    ATTENTION_MASK,  /* of integers */
    ATTENTION_MUTES, /* [queries][1] integers; a query whose own is not 0 gets zeros */
    ATTENTION_MATRICES
} AttentionMatrix;

enum { ATTENTION_BIASES = ATTENTION_MASK - ATTENTION_BIAS };

typedef struct {
    DeviceTensor tensor;
    int32_t row_stride, column_stride;
} DeviceMatrix;

/* Where each starts in its tensor. */
typedef struct {
    int32_t starts[ATTENTION_MATRICES];
} AttentionHead;

/* A score is scale * query . key plus each bias times its own scale, or `fill` where it is masked. */
typedef struct {
    float scale, bias_scales[ATTENTION_BIASES], fill;
    int32_t fills_zeros;        /* the mask's zeros are what is filled, and not the rest */
    int32_t allows_hidden_rows; /* a query whose scores are all -infinity gets zeros, and not NaNs */
} ScoreRule;

typedef struct {
    DeviceMatrix matrices[ATTENTION_MATRICES];
    DEVICE(const AttentionHead) heads;
    DEVICE(RedoFlag) flags;
    int32_t queries, keys, key_width, value_width;
    ScoreRule rule;
} AttentionParams;

/* A block takes a tile of one head's queries, and goes through the keys a tile at a time. */
enum { ATTENTION_TILE = 64, ATTENTION_THREADS = 128, ATTENTION_MAX_WIDTH = 128 };

/* For attention_WIDTH, which takes heads up to that wide. */
#define ATTENTION_SHARED_BYTES(width) ((2 * (width) + CUDA_CHUNK_BYTES) * ATTENTION_TILE * 3)

#define CUDA_ATTENTION_KERNELS(X)                                                                            \
    X(attention_32, attention, AttentionParams, ATTENTION_THREADS)                                           \
    X(attention_64, attention, AttentionParams, ATTENTION_THREADS)                                           \
    X(attention_128, attention, AttentionParams, ATTENTION_THREADS)                                          \
    X(two_products, attention, ElementwiseParams, CUDA_BLOCK)
