#include "kernels/cpu/conv/winograd_weights.h"

#include "kernels/cpu/int16_matrix.h"
#include "kernels/cpu/winograd_points.h"

/* Row i evaluates three taps, as a polynomial, at point i. */
typedef struct {
    double of[WINOGRAD_MAX_POINTS][3];
} Powers;

static Powers powers_for(Products products) {
    Powers powers = {{{1, 0, 0}, {0, 0, 1}}};
    for (int i = 2; i < WINOGRAD_MAX_POINTS; i++) {
        double point = winograd_point(products, i);
        powers.of[i][0] = 1;
        powers.of[i][1] = point;
        powers.of[i][2] = point * point;
    }
    return powers;
}

static double evaluate(const double powers[3], double first, double second, double third) {
    return powers[0] * first + powers[1] * second + powers[2] * third;
}

Panels winograd_panels(const Conv *conv) {
    const ConvShape *shape = &conv->shape;
    if (conv->method->products == PRODUCTS_INT16)
        return int16_panels(conv->isa, shape->in.channels, shape->out.channels);
    return panels_of(conv->isa, shape->in.channels, shape->out.channels);
}

int64_t winograd_matrices_floats(const Conv *conv) {
    WinogradTiling stored = winograd_largest_tiling(&conv->shape, conv->max_tile);
    Panels panels = winograd_panels(conv);
    return tiling_planes(&stored) * panels_floats(&panels);
}

/* Transforms the kernels of one panel's output channels for input channel `k`. */
static void pack_row(const WinogradTiling *stored, const Panels *panels, const float *weights,
                     int64_t first_column, int64_t k, float *packed) {
    int64_t columns = min_i64(panels->width, panels->columns - first_column);
    float *to = packed + panels_index(panels, k, first_column);
    Powers powers = powers_for(PRODUCTS_FP32);
    double taps[3][3][WIDEST_PANEL];
    for (int64_t c = 0; c < columns; c++)
        for (int tap = 0; tap < 9; tap++)
            taps[tap / 3][tap % 3][c] = weights[((first_column + c) * panels->depth + k) * 9 + tap];
    for (int i = 0; i < stored->y.size + 2; i++) {
        double line[3][WIDEST_PANEL];
        for (int x = 0; x < 3; x++)
            for (int64_t c = 0; c < columns; c++)
                line[x][c] = evaluate(powers.of[i], taps[0][x][c], taps[1][x][c], taps[2][x][c]);
        for (int j = 0; j < stored->x.size + 2; j++, to += panels_floats(panels))
            for (int64_t c = 0; c < columns; c++)
                to[c] = (float)evaluate(powers.of[j], line[0][c], line[1][c], line[2][c]);
    }
}

void winograd_pack_fp32(const Conv *conv, const float *weights, float *packed) {
    WinogradTiling stored = winograd_largest_tiling(&conv->shape, conv->max_tile);
    Panels panels = winograd_panels(conv);
    for (int64_t column = 0; column < panels.columns; column += panels.width)
        for (int64_t k = 0; k < panels.depth; k++)
            pack_row(&stored, &panels, weights, column, k, packed);
}

/* Transforms the kernels of one output channel, since it has a scale for each point. */
static void pack_column(const Conv *conv, const float *kernels, int64_t column, const float *balance,
                        float *packed) {
    WinogradTiling stored = winograd_largest_tiling(&conv->shape, conv->max_tile);
    Panels panels = winograd_panels(conv);
    Powers powers = powers_for(PRODUCTS_INT16);
    int64_t inputs = conv->shape.in.channels;
    for (int i = 0; i < stored.y.size + 2; i++) {
        float line[3][WINOGRAD_INT16_MAX_CHANNELS];
        for (int64_t k = 0; k < inputs; k++)
            for (int x = 0; x < 3; x++)
                line[x][k] = (float)evaluate(powers.of[i], kernels[k * 9 + x], kernels[k * 9 + 3 + x],
                                             kernels[k * 9 + 6 + x]);
        for (int j = 0; j < stored.x.size + 2; j++, packed += panels_floats(&panels)) {
            float point[WINOGRAD_INT16_MAX_CHANNELS];
            for (int64_t k = 0; k < inputs; k++)
                point[k] = (float)evaluate(powers.of[j], line[0][k], line[1][k], line[2][k]);
            int16_pack_column(&panels, column, point, inputs, balance, packed);
        }
    }
}

void winograd_pack_int16(const Conv *conv, const float *weights, float *packed) {
    int64_t inputs = conv->shape.in.channels;
    float *balance = packed + winograd_matrices_floats(conv);
    int16_find_balance(weights, conv->shape.out.channels, inputs, 9, balance);
    for (int64_t column = 0; column < conv->shape.out.channels; column++)
        pack_column(conv, weights + column * inputs * 9, column, balance, packed);
}
