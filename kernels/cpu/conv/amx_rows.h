/* Images as the rows of AMX's tiles. See amx.h.
 *
 * Up to 16 images are rounded into rows in the order [y][x][image], inside a border of zeros that the end
 * of each line of the board shares with the start of the next. So a tap is one offset for all rows. With 16
 * images a tile is one cell, and taps off the board are skipped whole. With one, only the border is wasted.
 */
#pragma once

#include "kernels/conv_shape.h"
#include "kernels/cpu/amx.h"

typedef struct {
    ConvShape shape;
    int64_t images;
    int parts;
} AmxImages;

/* From the first output to the last, the border's among them. */
int64_t amx_rows_cell_count(const ConvShape *shape);

int64_t amx_rows_scratch_floats(const AmxImages *images);

/* Whether the one's outputs can be rounded straight into the other's rows. */
bool amx_rows_line_up(const AmxImages *writer, const AmxImages *reader);

/* If so, the writer's `rounded_out`, where the reader's scratch is given. */
AmxInput amx_rows_as_output(const AmxImages *reader, float *scratch);

/* Rounds what the outputs [first_cell, end_cell) read, and cuts those into tiles, all in `scratch`. With no
 * `in`, the rows are there already. The product that it returns lacks only its weights and its output. */
AmxProduct amx_rows_prepare(const AmxKernels *amx, const AmxImages *images, const float *in,
                            int64_t first_cell, int64_t end_cell, float *scratch);
