/* A tower's ops that take each number alone: loads, stores, scales and activations. */
#pragma once

#include "kernels/cuda/runs.cuh"
#include "kernels/cuda/tower_block.cuh"

constexpr int ROWS_AT_ONCE = 8;

/* The part of any slot that a warp takes. Its lanes stand 8 rows by 4 runs, so that each quarter of it
 * covers all the banks. */
struct RowShare {
    int first_row, end_row, first_channel, channels_apart;

    __device__ __forceinline__ RowShare(const TowerBlock &block, int warps_across, int warp_rows) {
        int band = warp_index() / warps_across * warp_rows;
        first_row = band + lane_index() % ROWS_AT_ONCE;
        end_row = min(band + warp_rows, block.rows);
        first_channel =
            warp_index() % warps_across * TOWER_WIDTH_MULTIPLE + lane_index() / ROWS_AT_ONCE * RUN;
        channels_apart = warps_across * TOWER_WIDTH_MULTIPLE;
    }

    /* Calls visit(row, channel) for this thread's runs. */
    template <typename Visit> __device__ __forceinline__ void for_each(int padded, Visit visit) const {
#pragma unroll 1
        for (int channel = first_channel; channel < padded; channel += channels_apart)
#pragma unroll 1
            for (int row = first_row; row < end_row; row += ROWS_AT_ONCE)
                visit(row, channel);
    }
};

INLINE FloatRun read_run(TowerRows rows, int row, int channel) {
    return load_run({&rows.at<HalfRun>(row, channel), 0, STORAGE_F16}, 0);
}

INLINE void write_run(const TowerParams &p, const TowerBlock &block, TowerRows rows, int row, int channel,
                      const FloatRun &run) {
    if (!store_run({&rows.at<HalfRun>(row, channel), 0, STORAGE_F16}, 0, run))
        flag_overflow(p, block, row);
}

INLINE int64_t transfer_index(const TowerBlock &block, const TowerTransfer &transfer, int row, int channel) {
    int board = block.board_of(row);
    return (int64_t)(block.first_position + board) * transfer.tensor.position_stride +
           (row - board * block.cells) * transfer.cell_stride + channel * transfer.channel_stride;
}

/* Whether every run is whole, and starts on 16 bytes. */
INLINE bool moves_whole_runs(const TowerTransfer &transfer, int channels) {
    return transfer.channel_stride == 1 && (uintptr_t)transfer.tensor.data % CUDA_CHUNK_BYTES == 0 &&
           (channels | transfer.cell_stride | transfer.tensor.position_stride) % RUN == 0;
}

/* Past the last channel it has zeros. */
INLINE FloatRun gather_run(const TowerBlock &block, const TowerTransfer &from, int channels, int row,
                           int channel) {
    FloatRun run = {};
    if (channel >= channels)
        return run;
    int64_t index = transfer_index(block, from, row, channel);
    if (moves_whole_runs(from, channels))
        return load_run(from.tensor, index);
#pragma unroll
    for (int i = 0; i < RUN; i++)
        if (channel + i < channels)
            run.of[i] = load_at(from.tensor, index + i * from.channel_stride);
    return run;
}

INLINE void load_rows(const TowerParams &p, const TowerBlock &block, const RowShare &share,
                      const TowerOp &op) {
    TowerTransfer from = op.transfer;
    TowerRows out = block[op.out];
    int channels = op.channels;
    share.for_each(op.padded, [&](int row, int channel) {
        write_run(p, block, out, row, channel, gather_run(block, from, channels, row, channel));
    });
}

/* Whatever is in a slot was tested for overflow on its way in. */
INLINE void store_rows(const TowerParams &p, const TowerBlock &block, const RowShare &share,
                       const TowerOp &op) {
    TowerTransfer to = op.transfer;
    TowerRows in = block[op.in];
    int channels = op.channels;
    bool is_whole = moves_whole_runs(to, channels);
    share.for_each(op.padded, [&](int row, int channel) {
        int64_t index = transfer_index(block, to, row, channel);
        if (is_whole && channel < channels) {
            store_run(to.tensor, index, read_run(in, row, channel));
            return;
        }
#pragma unroll 1
        for (int i = 0; i < RUN && channel + i < channels; i++)
            store_at(to.tensor, index + i * to.channel_stride, __half2float(in.at<__half>(row, channel + i)),
                     &p.flags[block.first_position + block.board_of(row)]);
    });
}

/* The exact forms of SiLU and Mish would take as long as the convolution before them. These are off by far
 * less than the rounding to FP16 that follows. */
INLINE float quick_silu(float x) {
    return __fdividef(x, 1 + __expf(-x));
}

INLINE float quick_mish(float x) {
    constexpr float LINEAR_FROM = 20;
    float e = __expf(fminf(x, LINEAR_FROM));
    float n = e * (e + 2);
    return x * __fdividef(n, n + 2);
}

template <typename Function> INLINE void map_run(FloatRun &run, Function function) {
#pragma unroll
    for (int i = 0; i < RUN; i++)
        run.of[i] = function(run.of[i]);
}

INLINE void activate_quickly(const Activation &activation, FloatRun &run) {
    if (activation.kind == ACTIVATION_CLAMP)
        map_run(run, [&](float x) { return scalar_clamp(x, activation.alpha, activation.beta); });
    else if (activation.kind == ACTIVATION_SILU)
        map_run(run, [](float x) { return quick_silu(x); });
    else if (activation.kind == ACTIVATION_MISH)
        map_run(run, [](float x) { return quick_mish(x); });
    else if (activation.kind != ACTIVATION_NONE)
        map_run(run,
                [&](float x) { return activate_any(activation.kind, activation.alpha, activation.beta, x); });
}

INLINE float *gates_of(const TowerParams &p, const TowerBlock &block, int board) {
    return (float *)(shared_bytes + block.layout.gates) + board * p.gate_floats;
}

/* For TOWER_AFFINE and the ops like it. Their scales are followed by their shifts. */
INLINE void scale_rows(const TowerParams &p, const TowerBlock &block, const RowShare &share,
                       const TowerOp &op) {
    TowerRows in = block[op.in], residual = block[op.residual], out = block[op.out];
    Activation activation = op.activation;
    int padded = op.padded;
    TowerOpKind kind = op.kind;
    const float *constants = p.constants + op.constants;
    share.for_each(padded, [&](int row, int channel) {
        const float *terms = kind == TOWER_GATED ? gates_of(p, block, block.board_of(row)) : constants;
        FloatRun scale = *(const FloatRun *)(terms + channel);
        FloatRun shift = *(const FloatRun *)(terms + padded + channel);
        if (kind == TOWER_SCALED || kind == TOWER_SHIFTED) {
            FloatRun given = gather_run(block, op.transfer, op.channels, row, channel);
            scale = kind == TOWER_SCALED ? given : scale;
            shift = kind == TOWER_SHIFTED ? given : shift;
        }

        FloatRun run = read_run(in, row, channel);
#pragma unroll
        for (int i = 0; i < RUN; i++)
            run.of[i] = run.of[i] * scale.of[i] + shift.of[i];
        if (residual.pitch)
            add_run(run, read_run(residual, row, channel));
        activate_quickly(activation, run);
        write_run(p, block, out, row, channel, run);
    });
}
