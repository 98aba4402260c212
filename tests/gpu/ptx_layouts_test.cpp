/* Holds the host's models of ldmatrix and mma.sync to the layouts that CUTLASS gives those instructions, in
 * cute/atom/mma_traits_sm80.hpp and copy_traits_sm75.hpp. */
#include <cuda_language.h>

#include "kernels/cuda/ptx.cuh"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { HALF_BITS = 16, BLOCKS_BYTES = 512, MAX_DIGITS = 5 };

/* The number `lane + 32 * value` is split into digits of these sizes, the lowest first. */
struct Layout {
    struct {
        int size, stride;
    } digits[MAX_DIGITS];

    int at(int value) const {
        int rest = threadIdx.x + SIMT_WARP * value;
        int offset = 0;
        for (int i = 0; i < MAX_DIGITS && digits[i].size > 0; i++) {
            offset += rest % digits[i].size * digits[i].stride;
            rest /= digits[i].size;
        }
        return offset;
    }
};

/* SM80_16x8x16_F32F16F16F32_TN, into column-major matrices of 16x16, 8x16 and 16x8. */
static const Layout MMA_A = {{{4, 32}, {8, 1}, {2, 16}, {2, 8}, {2, 128}}};
static const Layout MMA_B = {{{4, 16}, {8, 1}, {2, 8}, {2, 64}}};
static const Layout MMA_C = {{{4, 32}, {8, 1}, {2, 16}, {2, 8}}};

/* SM75_U32x4_LDSM_N, from a lane's bits to the bits of the four blocks. */
static const Layout LOAD_SOURCE = {{{32, 128}, {128, 1}}};
static const Layout LOAD_DESTINATION = {{{32, 32}, {32, 1}, {4, 1024}}};

/* SM75_U16x8_LDSM_T, which has the same source. */
static const Layout TRANSPOSED_DESTINATION = {{{4, 256}, {8, 16}, {16, 1}, {2, 128}, {4, 1024}}};

static int checked;

extern "C" void stand_in_violation(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    exit(1);
}

static void expect(const char *instruction, int value, float got, float expected) {
    checked++;
    if (got == expected)
        return;
    fprintf(stderr, "%s: value %d of lane %u is %g, not %g\n", instruction, value, threadIdx.x, got,
            expected);
    exit(1);
}

/* Each half holds its own place in the layout. The rows lie in reverse, so that the addresses count. */
static void check_load(const void *) {
    uint16_t *row = (uint16_t *)shared_bytes + 8 * (SIMT_WARP - 1 - threadIdx.x);
    for (int i = 0; i < 8; i++)
        row[i] = LOAD_SOURCE.at(i * HALF_BITS) / HALF_BITS;

    HalfFragment fragment = load_fragment(row);
    uint16_t got[8];
    memcpy(got, &fragment, sizeof got);
    for (int i = 0; i < 8; i++)
        expect("ldmatrix", i, got[i], LOAD_DESTINATION.at(i * HALF_BITS) / HALF_BITS);

    fragment = load_transposed_blocks(row);
    memcpy(got, &fragment, sizeof got);
    for (int i = 0; i < 8; i++)
        expect("ldmatrix.trans", i, got[i], TRANSPOSED_DESTINATION.at(i * HALF_BITS) / HALF_BITS);
}

/* Whole numbers with no symmetry, whose sums are exact. */
static float element(int matrix, int offset) {
    return (float)((offset * offset * 31 + offset * 7 + matrix * 101) % 257 - 128);
}

static void check_product(const void *) {
    __half a[8], b[4];
    SumFragment sums;
    for (int i = 0; i < 8; i++)
        a[i] = __float2half(element(0, MMA_A.at(i)));
    for (int i = 0; i < 4; i++) {
        b[i] = __float2half(element(1, MMA_B.at(i)));
        sums.of[i] = element(2, MMA_C.at(i));
    }

    HalfFragment fragment;
    uint32_t blocks[2];
    memcpy(&fragment, a, sizeof a);
    memcpy(blocks, b, sizeof b);
    multiply_add(sums, fragment, blocks[0], blocks[1]);

    for (int i = 0; i < 4; i++) {
        int row = MMA_C.at(i) % 16;
        int column = MMA_C.at(i) / 16;
        float expected = element(2, MMA_C.at(i));
        for (int k = 0; k < 16; k++)
            expected += element(0, row + 16 * k) * element(1, column + 8 * k);
        expect("mma.sync", i, sums.of[i], expected);
    }
}

int main() {
    for (auto check : {check_load, check_product}) {
        HostKernel kernel = {"a check of layouts", check, 0, SIMT_WARP};
        SimtLaunch launch = {&kernel, 1, 1, SIMT_WARP, BLOCKS_BYTES};
        simt_run(&launch, nullptr);
    }
    printf("%d values agree\n", checked);
}
