/* Defines one Isa. The including file sets ISA_SYMBOL, ISA_NAME, LANES, TILE_ROWS and TILE_VECTORS.
 * With ISA_VNNI_SYMBOL it also defines one whose integer products are VNNI's, and with ISA_AMX_SYMBOL one
 * that has AMX too. */
#pragma once

#include "kernels/cpu/simd/dot.h"
#include "kernels/cpu/simd/elementwise.h"
#include "kernels/cpu/simd/gemm.h"
#include "kernels/cpu/simd/lines.h"
#include "kernels/cpu/simd/quantise.h"
#include "kernels/cpu/simd/window.h"
#include "kernels/cpu/simd/winograd_int16.h"

#define SHARED_MEMBERS                                                                                       \
    .family = ISA_NAME, .lanes = LANES, .panel_vectors = TILE_VECTORS, .tile_rows = TILE_ROWS,               \
    .gemm_panel = gemm_panel_f32, .quantise_rows = quantise_rows_int16, .dot_products = dot_products_f32,    \
    .winograd_input = winograd_input_f32, .winograd_output = winograd_output_f32,                            \
    .winograd_input_int16 = winograd_input_int16, .winograd_output_int16 = winograd_output_int16,            \
    .depthwise_cell = depthwise_cell_f32, .reduce_cell = reduce_cell_f32, .affine = affine_f32,              \
    .map = map_f32, .lines = lines_f32, .sum = sum_f32

/* Without VNNI, 16-bit products gain only where the additions have units of their own. That holds for AVX2,
 * but seldom for AVX-512 or NEON. */
const Isa ISA_SYMBOL = {
    .name = ISA_NAME, .int16_is_quicker = LANES == 8, .gemm_panel_int16 = gemm_panel_int16, SHARED_MEMBERS};

#if defined(ISA_VNNI_SYMBOL)
const Isa ISA_VNNI_SYMBOL = {
    .name = ISA_NAME "-vnni", .int16_is_quicker = true, .gemm_panel_int16 = gemm_panel_vnni, SHARED_MEMBERS};
#endif

#if defined(ISA_AMX_SYMBOL)
#include "kernels/cpu/simd/amx_product.h"

const Isa ISA_AMX_SYMBOL = {.name = "amx",
                            .int16_is_quicker = true,
                            .gemm_panel_int16 = gemm_panel_vnni,
                            .amx = &amx_kernels,
                            SHARED_MEMBERS};
#endif
