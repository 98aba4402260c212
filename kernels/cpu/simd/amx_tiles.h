/* AMX's instructions, on eight tiles of 16 rows of 64 bytes. Without AVX-512 they are plain loops that
 * follow Intel's definitions, so that the kernel's tests run on any machine.
 *
 * They are assembly because GCC's intrinsics do not say what memory they read. */
#pragma once

#include "kernels/cpu/amx.h"
#include "kernels/cpu/simd/vector.h"

#include <math.h>

#if defined(VECTOR_AVX512)

enum { TILE_ROW_BYTES = 64 };

INLINE void tiles_configure(void) {
    static const struct {
        uint8_t palette, start_row, reserved[14];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } configuration = {.palette = 1,
                       .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                       .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    _Static_assert(sizeof configuration == 64, "as LDTILECFG reads it");
    __asm__ volatile("ldtilecfg %0" : : "m"(configuration));
}

INLINE void tiles_release(void) {
    __asm__ volatile("tilerelease");
}

/* The nearest BF16 to each number, those of `first` first. */
INLINE Vec vec_round_to_bf16(Vec first, Vec second) {
    Vec words;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(words) : "v"(first), "v"(second));
    return words;
}

INLINE Vec vec_widen_bf16(Vec words, int half) {
    __m256i numbers =
        half ? _mm512_extracti64x4_epi64((__m512i)words, 1) : _mm512_castsi512_si256((__m512i)words);
    return (Vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32(numbers), 16);
}

#define TILE_REGISTER(tile) "%%tmm" #tile
/* NOLINTBEGIN(bugprone-macro-parentheses): an instruction cannot be in brackets */
#define TILE_MOVE(text, address)                                                                             \
    __asm__ volatile(text : : "r"(address), "r"((int64_t)TILE_ROW_BYTES) : "memory")
/* NOLINTEND(bugprone-macro-parentheses) */

#define TILE_ZERO(tile) __asm__ volatile("tilezero " TILE_REGISTER(tile) : :)
#define TILE_LOAD(tile, from) TILE_MOVE("tileloadd (%0,%1), " TILE_REGISTER(tile), from)
/* For what should not push the other operand out of the first cache. */
#define TILE_STREAM(tile, from) TILE_MOVE("tileloaddt1 (%0,%1), " TILE_REGISTER(tile), from)
#define TILE_STORE(tile, to) TILE_MOVE("tilestored " TILE_REGISTER(tile) ", (%0,%1)", to)
#define TILE_MULTIPLY(sums, in, weights)                                                                     \
    __asm__ volatile("tdpbf16ps " TILE_REGISTER(weights) ", " TILE_REGISTER(in) ", " TILE_REGISTER(sums) : :)

#else

#include <assert.h>

typedef union {
    float sums[AMX_TILE_SIDE][AMX_TILE_SIDE];
    uint16_t pairs[AMX_TILE_SIDE][AMX_TILE_SIDE][2];
} Tile;

static _Thread_local Tile tile_registers[8];
static _Thread_local bool tiles_are_configured;

static void tiles_configure(void) {
    tiles_are_configured = true;
}

static void tiles_release(void) {
    tiles_are_configured = false;
}

static Tile *tile_register(int tile) {
    assert(tiles_are_configured); /* the processor would raise an invalid opcode */
    return &tile_registers[tile];
}

static float bf16_widen(uint16_t half) {
    uint32_t bits = (uint32_t)half << 16;
    float number = 0;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static uint16_t bf16_nearest(float number) {
    if (isnan(number))
        return 0x7fc0; /* rounding could carry its bits into the sign */
    uint32_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

typedef union {
    Vec words;
    uint16_t halves[2][LANES];
} Bf16Row;

static Vec vec_round_to_bf16(Vec first, Vec second) {
    Bf16Row row;
    for (int i = 0; i < LANES; i++) {
        row.halves[0][i] = bf16_nearest(first[i]);
        row.halves[1][i] = bf16_nearest(second[i]);
    }
    return row.words;
}

static Vec vec_widen_bf16(Vec words, int half) {
    Bf16Row row = {words};
    Vec wide = {0};
    for (int i = 0; i < LANES; i++)
        wide[i] = bf16_widen(row.halves[half][i]);
    return wide;
}

static void tile_multiply(Tile *restrict sums, const Tile *in, const Tile *weights) {
    for (int k = 0; k < AMX_TILE_SIDE; k++)
        for (int half = 0; half < 2; half++) {
            float wide[AMX_TILE_SIDE];
            for (int column = 0; column < AMX_TILE_SIDE; column++)
                wide[column] = bf16_widen(weights->pairs[k][column][half]);
            for (int row = 0; row < AMX_TILE_SIDE; row++)
                vec_store(sums->sums[row],
                          vec_load(sums->sums[row]) + bf16_widen(in->pairs[row][k][half]) * vec_load(wide));
        }
}

#define TILE_ZERO(tile) memset(tile_register(tile), 0, sizeof(Tile))
#define TILE_LOAD(tile, from) memcpy(tile_register(tile), from, sizeof(Tile))
#define TILE_STREAM TILE_LOAD
#define TILE_STORE(tile, to) memcpy(to, tile_register(tile), sizeof(Tile))
#define TILE_MULTIPLY(sums, in, weights)                                                                     \
    tile_multiply(tile_register(sums), tile_register(in), tile_register(weights))

#endif
