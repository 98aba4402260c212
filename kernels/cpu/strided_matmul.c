#include "kernels/cpu/panels.h"
#include "kernels/cpu/sheet_copy.h"
#include "kernels/cpu/strided.h"

#include <string.h>

/* Both operands change with the position, so they are packed as they are used, on the stack. */
enum { BLOCK_ROWS = 96, BLOCK_DEPTH = 128 };

typedef struct {
    const Isa *isa;
    Sheet out, a, b;
    int64_t rows, depth, columns;
} Matrices;

static Sheet sheet_from(Sheet sheet, void *data, int64_t row, int64_t column) {
    sheet.data = (float *)data + row * sheet.row_stride + column * sheet.column_stride;
    return sheet;
}

/* One block of rows and of the depth. Later blocks of the depth add to the first. */
static void multiply_block(const Matrices *matrices, void *const *elements, int64_t row, int64_t k) {
    static const float no_bias[WIDEST_PANEL];
    _Alignas(64) float packed_a[BLOCK_ROWS * BLOCK_DEPTH];
    _Alignas(64) float packed_b[BLOCK_DEPTH * WIDEST_PANEL];
    Sheet a = sheet_from(matrices->a, elements[1], row, k);
    GemmPanel panel = {.in = a.data,
                       .in_stride = a.row_stride,
                       .weights = packed_b,
                       .upcoming = packed_b,
                       .out_stride = matrices->out.row_stride,
                       .rows = min_i64(BLOCK_ROWS, matrices->rows - row),
                       .depth = min_i64(BLOCK_DEPTH, matrices->depth - k)};
    if (a.column_stride != 1) {
        sheet_copy(packed_a, panel.depth, &a, panel.rows, panel.depth);
        panel.in = packed_a;
        panel.in_stride = panel.depth;
    }
    int64_t width = panels_of(matrices->isa, panel.depth, matrices->columns).width;
    for (int64_t column = 0; column < matrices->columns; column += width) {
        Sheet b = sheet_from(matrices->b, elements[2], k, column);
        panel.columns = min_i64(width, matrices->columns - column);
        int64_t padded = round_up(panel.columns, matrices->isa->lanes);
        if (padded != panel.columns)
            memset(packed_b, 0, (size_t)(panel.depth * padded) * sizeof(float));
        sheet_copy(packed_b, padded, &b, panel.depth, panel.columns);
        panel.out = sheet_from(matrices->out, elements[0], row, column).data;
        Epilogue epilogue = {.bias = no_bias, .residual = k > 0 ? panel.out : NULL};
        panel.epilogue = k > 0 || padded != panel.columns ? &epilogue : NULL;
        matrices->isa->gemm_panel(&panel);
    }
}

static void multiply_matrices(const void *context, void *const *elements) {
    const Matrices *matrices = context;
    for (int64_t row = 0; row < matrices->rows; row += BLOCK_ROWS)
        for (int64_t k = 0; k < matrices->depth; k += BLOCK_DEPTH)
            multiply_block(matrices, elements, row, k);
}

bool strided_matmul(const Isa *isa, const View *out, const View *a, const View *b) {
    int down = out->shape.rank - 2;
    int across = down + 1;
    Matrices matrices = {isa,
                         {NULL, out->strides[down], out->strides[across]},
                         {NULL, a->strides[down], a->strides[across]},
                         {NULL, b->strides[down], b->strides[across]},
                         out->shape.dims[down],
                         a->shape.dims[across],
                         out->shape.dims[across]};
    if (matrices.out.column_stride != 1 || matrices.depth == 0)
        return false;
    walk_each((View[]){view_collapse(out, down, 2), view_collapse(a, down, 2), view_collapse(b, down, 2)}, 3,
              multiply_matrices, &matrices);
    return true;
}
