/* How a board is cut into Winograd tiles, and a layer among threads.
 *
 * Tiles along an axis differ by at most one cell and cover it exactly: 9 is 5 + 4, and 19 is
 * 5 + 5 + 5 + 4. A tile of m cells costs m + 2 multiplies an axis where the definition costs 3m,
 * but has m + 2 planes of weights to load. So large tiles win when many images share the weights,
 * and small tiles win for a lone position. A smaller tile's planes are a subset of a larger one's,
 * so the choice is made for each batch size, at no cost in memory. */
#pragma once

#include "kernels/conv_shape.h"
#include "kernels/cpu/conv/weight_cost.h"

typedef struct {
    int size; /* of the first `full` tiles; the others have one cell fewer */
    int64_t count, full;
} AxisTiling;

typedef struct {
    AxisTiling y, x;
} WinogradTiling;

AxisTiling winograd_tile_axis(int64_t length, int max_tile);

/* The tiling with the fewest multiplies. Its planes are the ones to store. */
WinogradTiling winograd_largest_tiling(const ConvShape *shape, int max_tile);

static inline int tiling_planes(const WinogradTiling *tiling) {
    return (tiling->y.size + 2) * (tiling->x.size + 2);
}

/* Any three planes of a line determine the others. */
enum { WINOGRAD_SOURCE_PLANES = 3 };

typedef struct {
    uint8_t tile_height, tile_width; /* at most */
    bool derives;                    /* loads only each line's source planes, and computes the others */
    bool in_bands;                   /* threads take rows of the board, and not output channels */
} WinogradSchedule;

enum { WINOGRAD_SCHEDULED_IMAGES = 12, WINOGRAD_MAX_PARTS = 4 };

/* By the number of images and of threads, from 1. More images run like the most. */
typedef struct {
    WinogradSchedule best[WINOGRAD_SCHEDULED_IMAGES][WINOGRAD_MAX_PARTS];
} WinogradSchedules;

WinogradSchedules winograd_schedule(const Isa *isa, const ConvShape *shape, int max_tile, Products products,
                                    const WeightCost *weight_cost);
