/* sum = in * in_scale + residual, and out = activation(normalised(sum) * gains + shifts), along each line.
 * Its reference is plain_affine, plain_line and plain_affine again. Arithmetic is FP32, and the outputs
 * overlap nothing.
 *
 * A warp takes a line, and reads it from device memory once. A lane comes back only to its own pieces,
 * so nothing waits. norm_runs needs lines of whole runs, in tensors that start on 16 bytes. */
#include "kernels/cuda/norm_params.h"
#include "kernels/cuda/runs.cuh"

/* What a lane moves at once: a FloatRun, or this. */
struct OneFloat {
    float of[1];
};

INLINE void load_piece(FloatRun &piece, const DeviceTensor &tensor, int offset) {
    piece = load_run(tensor, element_of(tensor, offset));
}

INLINE void load_piece(OneFloat &piece, const DeviceTensor &tensor, int offset) {
    piece.of[0] = load(tensor, offset);
}

INLINE void store_piece(const DeviceTensor &tensor, int offset, const FloatRun &piece, RedoFlag *flags) {
    if (!store_run(tensor, element_of(tensor, offset), piece))
        flags[position()] = 1;
}

INLINE void store_piece(const DeviceTensor &tensor, int offset, const OneFloat &piece, RedoFlag *flags) {
    store(tensor, offset, piece.of[0], flags);
}

template <typename Piece> struct Line {
    static constexpr int SIZE = sizeof(Piece) / sizeof(float);
    const NormParams &p;
    Piece *kept;
    int start, pieces, lane;

    /* Returns the lane's part of the line's total. */
    __device__ __forceinline__ float read() const {
        float total = 0;
#pragma unroll 2
        for (int i = lane; i < pieces; i += CUDA_WARP) {
            Piece piece;
            Piece residual = {};
            load_piece(piece, p.in, start + i * SIZE);
            if (p.residual.data)
                load_piece(residual, p.residual, start + i * SIZE);
#pragma unroll
            for (int j = 0; j < SIZE; j++) {
                piece.of[j] = piece.of[j] * p.rule.in_scale + residual.of[j];
                total += piece.of[j];
            }
            kept[i] = piece;
            if (p.sum.data)
                store_piece(p.sum, start + i * SIZE, piece, p.flags);
        }
        return total;
    }

    __device__ __forceinline__ float squares_about(float centre) const {
        float total = 0;
#pragma unroll 1
        for (int i = lane; i < pieces; i += CUDA_WARP) {
            Piece piece = kept[i];
#pragma unroll
            for (int j = 0; j < SIZE; j++)
                total += (piece.of[j] - centre) * (piece.of[j] - centre);
        }
        return total;
    }

    __device__ __forceinline__ void write(float centre, float scale) const {
#pragma unroll 1
        for (int i = lane; i < pieces; i += CUDA_WARP) {
            Piece piece = kept[i];
            Piece gains = {};
            Piece shifts = {};
            if (p.gains)
                gains = ((const Piece *)p.gains)[i];
            if (p.shifts)
                shifts = ((const Piece *)p.shifts)[i];
#pragma unroll
            for (int j = 0; j < SIZE; j++) {
                float gain = p.gains ? gains.of[j] : 1;
                piece.of[j] =
                    activate(p.rule.activation, (piece.of[j] - centre) * scale * gain + shifts.of[j]);
            }
            store_piece(p.out, start + i * SIZE, piece, p.flags);
        }
    }
};

template <typename Piece> INLINE void normalise(const NormParams &p) {
    int index = thread_in_position() / CUDA_WARP;
    if (index >= p.lines)
        return;
    int pieces = p.length / Line<Piece>::SIZE;
    Piece *kept = (Piece *)shared_bytes + threadIdx.x / CUDA_WARP * pieces;
    Line<Piece> line = {p, kept, index * p.length, pieces, (int)(threadIdx.x % CUDA_WARP)};

    float total = line.read();
    float centre = 0;
    if (p.rule.centres)
        centre = across_warp<Sum>(total) / (float)p.length;
    float squares = across_warp<Sum>(line.squares_about(centre));
    if (squares == INFINITY) /* the CPU sums in double */
        p.flags[position()] = 1;
    line.write(centre, 1 / sqrtf(squares / (float)p.length + p.rule.epsilon));
}

extern "C" __global__ void __launch_bounds__(NORM_THREADS) norm_runs(const __grid_constant__ NormParams p) {
    normalise<FloatRun>(p);
}

extern "C" __global__ void __launch_bounds__(NORM_THREADS) norm_ragged(const __grid_constant__ NormParams p) {
    normalise<OneFloat>(p);
}
