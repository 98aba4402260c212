/* Kernels that move elements. */
#include "kernels/plain/plain.h"
#include "kernels/walk.h"

#include <string.h>

void plain_copy(const View *out, const View *in) {
    Walk walk;
    for (walk_start(&walk, (View[]){*out, *in}, 2); !walk.done; walk_next(&walk)) {
        const Sheet *to = &walk.sheets[0];
        const Sheet *from = &walk.sheets[1];
        int64_t columns = walk.columns;
        int64_t to_stride = to->column_stride;
        int64_t from_stride = from->column_stride;
        for (int64_t row = 0; row < walk.rows; row++) {
            if (out->element == ELEMENT_I64)
                for (int64_t i = 0; i < columns; i++)
                    sheet_row_i64(to, row)[i * to_stride] = sheet_row_i64(from, row)[i * from_stride];
            else if (to_stride == 1 && from_stride == 1)
                memcpy(sheet_row_f32(to, row), sheet_row_f32(from, row), (size_t)columns * sizeof(float));
            else
                for (int64_t i = 0; i < columns; i++)
                    sheet_row_f32(to, row)[i * to_stride] = sheet_row_f32(from, row)[i * from_stride];
        }
    }
}

/* Inlined for each element, with the sheets by value so that no store can alias them. */
static inline bool gather_sheet(Element element, const Walk *walk, int64_t size, int64_t stride) {
    Sheet to = walk->sheets[0];
    Sheet from = walk->sheets[1];
    Sheet indices = walk->sheets[2];
    bool in_range = true;
    for (int64_t row = 0; row < walk->rows; row++)
        for (int64_t i = 0, columns = walk->columns; i < columns; i++) {
            int64_t index = sheet_row_i64(&indices, row)[i * indices.column_stride];
            bool found = true;
            if (__builtin_expect((uint64_t)index >= (uint64_t)size, 0)) {
                found = index < 0 && index >= -size;
                index = found ? index + size : 0;
                in_range &= found;
            }
            int64_t source = i * from.column_stride + index * stride;
            if (element == ELEMENT_F32)
                sheet_row_f32(&to, row)[i * to.column_stride] = found ? sheet_row_f32(&from, row)[source] : 0;
            else
                sheet_row_i64(&to, row)[i * to.column_stride] = found ? sheet_row_i64(&from, row)[source] : 0;
        }
    return in_range;
}

bool plain_gather(int axis, const View *out, const View *data, const View *indices) {
    int64_t size = data->shape.dims[axis];
    View starts = *data;
    starts.strides[axis] = 0;
    bool in_range = true;
    Walk walk;
    for (walk_start(&walk, (View[]){*out, starts, *indices}, 3); !walk.done; walk_next(&walk))
        in_range &= out->element == ELEMENT_F32 ? gather_sheet(ELEMENT_F32, &walk, size, data->strides[axis])
                                                : gather_sheet(ELEMENT_I64, &walk, size, data->strides[axis]);
    return in_range;
}

static View element_at(const View *line, int64_t index) {
    return (View){.data = (char *)line->data + index * line->strides[0] * element_bytes(line->element),
                  .element = line->element};
}

void plain_scatter(MapOp op, const View *out, const View *data, const View *indices, const View *updates) {
    plain_copy(out, data);
    for (int64_t i = 0; i < indices->shape.dims[0]; i++) {
        View target = element_at(out, *(const int64_t *)element_at(indices, i).data);
        View update = element_at(updates, i);
        if (op == MAP_SELECT)
            plain_copy(&target, &update);
        else /* in place, which is safe for one element */
            plain_map(op, &target, (View[]){target, update}, 2);
    }
}
