/* The first half of a squeeze-excite block, in FP32. Each board's gates hold the means of its channels,
 * then in their place the scales and the shifts, and after those the hidden layer. */
#pragma once

#include "kernels/cuda/tower_rows.cuh"

INLINE int warp_count() {
    return blockDim.x / CUDA_WARP;
}

/* A warp takes 32 channels of a board at a time. */
INLINE void average_boards(const TowerParams &p, const TowerBlock &block, TowerRows in, int padded) {
    int groups = padded / TOWER_WIDTH_MULTIPLE;
    float share = 1.0F / (float)block.cells;
#pragma unroll 1
    for (int task = warp_index(); task < block.boards * groups; task += warp_count()) {
        int board = task / groups;
        int channel = task % groups * TOWER_WIDTH_MULTIPLE + lane_index() / ROWS_AT_ONCE * RUN;
        FloatRun sums = {};
#pragma unroll 2
        for (int cell = lane_index() % ROWS_AT_ONCE; cell < block.cells; cell += ROWS_AT_ONCE)
            add_run(sums, read_run(in, board * block.cells + cell, channel));
#pragma unroll 1
        for (int distance = ROWS_AT_ONCE / 2; distance > 0; distance /= 2)
            map_run(sums, [&](float sum) { return sum + __shfl_xor_sync(ALL_LANES, sum, distance); });

        map_run(sums, [&](float sum) { return sum * share; });
        if (lane_index() % ROWS_AT_ONCE == 0)
            *(FloatRun *)(gates_of(p, block, board) + channel) = sums;
    }
}

/* A warp takes one output of a board at a time. */
INLINE void squeeze_means(const TowerParams &p, const TowerBlock &block, const TowerGates &gates, int padded,
                          const float *weights, const float *bias) {
#pragma unroll 1
    for (int task = warp_index(); task < block.boards * gates.hidden; task += warp_count()) {
        float *own = gates_of(p, block, task / gates.hidden);
        int output = task % gates.hidden;
        float sum = lane_index() == 0 ? bias[output] : 0;
#pragma unroll 4
        for (int channel = lane_index(); channel < padded; channel += CUDA_WARP)
            sum += own[channel] * weights[output * padded + channel];
        sum = across_warp<Sum>(sum);
        if (lane_index() == 0)
            own[2 * padded + output] = activate(gates.squeeze, sum);
    }
}

/* A thread takes one scale or one shift at a time. */
INLINE void excite_channels(const TowerParams &p, const TowerBlock &block, const TowerGates &gates,
                            int padded, const float *weights) {
    int outputs = 2 * padded;
#pragma unroll 1
    for (int task = threadIdx.x; task < block.boards * outputs; task += blockDim.x) {
        float *own = gates_of(p, block, task / outputs);
        int output = task % outputs;
        bool is_scale = output < padded;
        if (!is_scale && !gates.has_shift) {
            own[output] = 0;
            continue;
        }

        float sum = weights[gates.hidden * outputs + output];
#pragma unroll 8
        for (int input = 0; input < gates.hidden; input++)
            sum += own[outputs + input] * weights[input * outputs + output];
        sum = activate(gates.excite, sum);
        own[output] = is_scale ? activate(gates.gate, sum) : sum;
    }
}

INLINE void find_gates(const TowerParams &p, const TowerBlock &block, const TowerOp &op) {
    TowerGates gates = op.gates;
    int padded = op.padded;
    const float *squeeze = p.constants + op.constants;
    const float *excite = squeeze + gates.hidden * padded;
    const float *squeeze_bias = excite + (gates.hidden + 1) * 2 * padded;

    average_boards(p, block, block[op.in], padded);
    __syncthreads();
    squeeze_means(p, block, gates, padded, squeeze, squeeze_bias);
    __syncthreads();
    excite_channels(p, block, gates, padded, excite);
}
