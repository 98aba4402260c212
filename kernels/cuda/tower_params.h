/* What the host tells the tower kernels, and how they lay out shared memory. See tower.cuh. */
#pragma once

#include "base/portable.h"
#include "kernels/cuda/params.h"

enum {
    TOWER_WIDTH_MULTIPLE = 32, /* of the channels that a tower computes, and that a slot holds */
    TOWER_SLICE = 16,          /* input channels of one tap: the depth of one mma.sync */
    TOWER_STAGE_SLICES = 3,    /* for taps side by side */
    TOWER_MIN_STAGES = 2,
    TOWER_MAX_STAGES = 4,
    TOWER_MAX_RADIUS = 2,        /* a 5x5 window's taps are the most that fit the bits of a word */
    TOWER_ZERO_BYTES = 128,      /* one for each byte of the banks */
    TOWER_PREFETCH_BYTES = 8192, /* which must be readable past the start of any op and any op's constants */
};

typedef enum {
    TOWER_LOAD,    /* out = tensor, rounded to FP16 and padded with zeros */
    TOWER_STORE,   /* tensor = in */
    TOWER_CONV,    /* out = clamp(conv(in) + bias + residual) */
    TOWER_AFFINE,  /* out = activation(in * scale + shift + residual), with constants for each channel */
    TOWER_SCALED,  /* as TOWER_AFFINE, but the scale is a tensor, such as the mask of a smaller board */
    TOWER_SHIFTED, /* as TOWER_AFFINE, but the shift is a tensor, such as a pooled bias */
    TOWER_GATES,   /* a scale and a shift for each board and channel, from the mean of `in` */
    TOWER_GATED,   /* as TOWER_AFFINE, with what the latest TOWER_GATES found */
} TowerOpKind;

/* Room in shared memory for a row of halves for each cell. It starts `start * rows` bytes after the first
 * slot. `pitch` is in bytes, and is 0 for an absent operand. */
typedef struct {
    int32_t start, pitch;
} TowerSlot;

/* [cells][channels] in device memory, by any strides, which may be 0. */
typedef struct {
    DeviceTensor tensor;
    int32_t cell_stride, channel_stride;
} TowerTransfer;

typedef struct {
    int32_t hidden, has_shift;
    Activation squeeze, excite, gate; /* the gate follows `excite`, on the scale alone */
} TowerGates;

/* `out` may be any of the op's other slots. Its constants are these floats, padded with zeros:
 *
 *     TOWER_CONV     bias[width]
 *     TOWER_AFFINE   scale[padded], shift[padded]; likewise TOWER_SCALED and TOWER_SHIFTED
 *     TOWER_GATES    squeeze[hidden][padded], excite[hidden + 1][2][padded], squeeze_bias[hidden]
 *
 * The last row of `excite` is its bias, and the pairs are for the scale and the shift. */
typedef struct {
    TowerOpKind kind;
    int32_t channels; /* of `in`, or of the tensor */
    int32_t padded;   /* at least the width, and a TOWER_WIDTH_MULTIPLE; a slot has finite numbers up to it */
    TowerSlot in, residual, out;
    Activation activation;
    int32_t constants; /* where they start among the tower's: a multiple of 8 floats */
    union {
        TowerTransfer transfer;
        TowerGates gates;
        int32_t radius; /* of a square window */
    };
} TowerOp;

typedef struct {
    DEVICE(const TowerOp) ops;
    DEVICE(const float) constants;
    DEVICE(const void) weights; /* of all the layers, stage after stage; see tower_conv.cuh */
    DEVICE(RedoFlag) flags;
    int32_t op_count, weight_stages;
    int32_t board_rows, board_columns, width;
    int32_t row_bytes;   /* of all the slots together */
    int32_t gate_floats; /* for each board: a multiple of 8, with room for `2 * padded + hidden` */

    /* These depend on the batch. */
    int32_t positions, boards_per_block, ring_stages;
} TowerParams;

/* Name, a warp's rows and columns of sums, and the most warps in a block, which sets how many registers a
 * thread may have. Small tiles spread a lone board over the multiprocessor's four tensor cores. Large ones
 * read shared memory less for each product. */
#define TOWER_TILES(X, Y)                                                                                    \
    X(Y, tower_f16_32x32, 32, 32, 16)                                                                        \
    X(Y, tower_f16_48x32, 48, 32, 16)                                                                        \
    X(Y, tower_f16_96x32, 96, 32, 12)                                                                        \
    X(Y, tower_f16_64x64, 64, 64, 8)

#define TOWER_KERNEL_ROW(X, name, rows, columns, warps) X(name, tower, TowerParams, (warps)*CUDA_WARP)
#define CUDA_TOWER_KERNELS(X) TOWER_TILES(TOWER_KERNEL_ROW, X)

PORTABLE int32_t tower_slices_per_tap(int32_t channels) {
    return (channels + TOWER_SLICE - 1) / TOWER_SLICE;
}

/* A line of the window is filled up to whole stages with taps whose weights are zero. */
PORTABLE int32_t tower_groups_per_line(int32_t radius) {
    return (2 * radius + TOWER_STAGE_SLICES) / TOWER_STAGE_SLICES;
}

PORTABLE int32_t tower_layer_stages(int32_t radius, int32_t channels) {
    return (2 * radius + 1) * tower_groups_per_line(radius) * tower_slices_per_tap(channels);
}

PORTABLE int32_t tower_stage_bytes(int32_t width) {
    return TOWER_STAGE_SLICES * TOWER_SLICE * width * 2;
}

/* Where the parts of shared memory start, after the zeros. */
typedef struct {
    int32_t ring, gates, slots, end;
} TowerLayout;

PORTABLE TowerLayout tower_layout(const TowerParams *p) {
    TowerLayout layout;
    layout.ring = TOWER_ZERO_BYTES;
    layout.gates = layout.ring + p->ring_stages * tower_stage_bytes(p->width);
    layout.slots = layout.gates + p->boards_per_block * p->gate_floats * 4;
    layout.end = layout.slots + p->boards_per_block * p->board_rows * p->board_columns * p->row_bytes;
    return layout;
}
