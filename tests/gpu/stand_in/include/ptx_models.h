/* What the instructions of kernels/cuda/ptx.cuh do. tests/gpu/ptx_layouts_test.cpp holds them to CUTLASS's
 * layouts. */
#pragma once

namespace ptx_models {

constexpr int BLOCK = 8, ROW_BYTES = 16, BANKS_BYTES = 128, LANES_IN_ROW = 4;

struct Load {
    const void *row;
    HalfFragment *to;
};

/* Stricter than a GPU, where a bank conflict only costs time. */
inline void check_block(void *const *lanes) {
    uintptr_t of_banks[BLOCK] = {};
    for (int row = 0; row < BLOCK; row++) {
        uintptr_t address = (uintptr_t)((Load *)lanes[row])->row;
        uintptr_t &rival = of_banks[address % BANKS_BYTES / ROW_BYTES];
        if (address % ROW_BYTES != 0 || address - (uintptr_t)shared_bytes >= simt_shared_bytes)
            simt_require(false, "a row of a matrix is misaligned, or is not in shared memory");
        if (rival != 0 && rival != address)
            simt_require(false, "two rows of a matrix are in the same banks");
        rival = address;
    }
}

inline void load(void *const *lanes) {
    for (int block = 0; block < SIMT_WARP / BLOCK; block++) {
        void *const *rows = lanes + block * BLOCK;
        check_block(rows);
        for (int lane = 0; lane < SIMT_WARP; lane++) {
            const uint32_t *row = (const uint32_t *)((Load *)rows[lane / LANES_IN_ROW])->row;
            ((Load *)lanes[lane])->to->pairs[block] = row[lane % LANES_IN_ROW];
        }
    }
}

inline void load_transposed(void *const *lanes) {
    for (int block = 0; block < SIMT_WARP / BLOCK; block++) {
        void *const *rows = lanes + block * BLOCK;
        check_block(rows);
        for (int lane = 0; lane < SIMT_WARP; lane++) {
            const uint16_t *upper = (const uint16_t *)((Load *)rows[lane % LANES_IN_ROW * 2])->row;
            const uint16_t *lower = (const uint16_t *)((Load *)rows[lane % LANES_IN_ROW * 2 + 1])->row;
            int column = lane / LANES_IN_ROW;
            ((Load *)lanes[lane])->to->pairs[block] = upper[column] | (uint32_t)lower[column] << 16;
        }
    }
}

struct Product {
    SumFragment *sums;
    uint32_t pairs[6]; /* the four blocks of a, then the two of b */
};

using Row = float __attribute__((vector_size(sizeof(float[BLOCK]))));

/* In lane order, the pairs of a block are its elements in row-major order. */
inline void widen(const uint32_t (&pairs)[SIMT_WARP], float (&block)[BLOCK][BLOCK]) {
    for (int row = 0; row < BLOCK; row++) {
#ifdef __F16C__ /* GCC 12 would convert them one at a time */
        using Halves = short __attribute__((vector_size(ROW_BYTES), aligned(4)));
        Row floats = __builtin_ia32_vcvtph2ps256(((const Halves *)pairs)[row]);
        memcpy(block[row], &floats, sizeof floats);
#else
        for (int column = 0; column < BLOCK; column++)
            block[row][column] = __half2float(((const __half *)pairs)[row * BLOCK + column]);
#endif
    }
}

__attribute__((no_sanitize("alignment"))) inline void multiply(void *const *lanes) {
    uint32_t pairs[6][SIMT_WARP];
    for (int lane = 0; lane < SIMT_WARP; lane++)
        for (int block = 0; block < 6; block++)
            pairs[block][lane] = ((Product *)lanes[lane])->pairs[block];
    float blocks[6][BLOCK][BLOCK];
    for (int block = 0; block < 6; block++)
        widen(pairs[block], blocks[block]);

    Row products[2][BLOCK] = {};
    for (int side = 0; side < 2; side++)
        for (int k = 0; k < BLOCK; k++) {
            Row b;
            for (int column = 0; column < BLOCK; column++)
                b[column] = blocks[4 + side][column][k];
#pragma GCC unroll 16
            for (int row = 0; row < 2 * BLOCK; row++)
                products[row / BLOCK][row % BLOCK] += blocks[2 * side + row / BLOCK][row % BLOCK][k] * b;
        }

    for (int lane = 0; lane < SIMT_WARP; lane++) {
        float *sums = ((Product *)lanes[lane])->sums->of;
        for (int i = 0; i < 4; i++)
            sums[i] += ((const float *)products[i / 2])[2 * lane + i % 2];
    }
}

} // namespace ptx_models

static inline HalfFragment load_fragment(const void *row) {
    HalfFragment to;
    ptx_models::Load own = {row, &to};
    simt_with_warp(ptx_models::load, &own);
    return to;
}

static inline HalfFragment load_transposed_blocks(const void *row) {
    HalfFragment to;
    ptx_models::Load own = {row, &to};
    simt_with_warp(ptx_models::load_transposed, &own);
    return to;
}

static inline void multiply_add(SumFragment &sums, const HalfFragment &a, uint32_t left, uint32_t right) {
    ptx_models::Product own = {&sums, {a.pairs[0], a.pairs[1], a.pairs[2], a.pairs[3], left, right}};
    simt_with_warp(ptx_models::multiply, &own);
}

/* It reads, so that an address outside device memory shows. */
static inline void prefetch_line(const void *address) {
    (void)*(const volatile char *)address;
}
