/* Defines one Isa. The including file sets ISA_SYMBOL, ISA_NAME, LANES, TILE_ROWS and TILE_VECTORS. */
#pragma once

#include "kernels/cpu/simd/dot.h"
#include "kernels/cpu/simd/elementwise.h"
#include "kernels/cpu/simd/gemm.h"
#include "kernels/cpu/simd/lines.h"
#include "kernels/cpu/simd/window.h"
#include "kernels/cpu/simd/winograd.h"

const Isa ISA_SYMBOL = {
    .name = ISA_NAME,
    .lanes = LANES,
    .panel_vectors = TILE_VECTORS,
    .tile_rows = TILE_ROWS,
    .gemm_panel = gemm_panel_f32,
    .dot_products = dot_products_f32,
    .winograd_input = winograd_input_f32,
    .winograd_output = winograd_output_f32,
    .depthwise_cell = depthwise_cell_f32,
    .reduce_cell = reduce_cell_f32,
    .affine = affine_f32,
    .map = map_f32,
    .lines = lines_f32,
    .sum = sum_f32,
};
