/* Chooses a tower's tile, and how many boards a block takes. */
#include "base/integers.h"
#include "model/backends/cuda/program/tower.h"

#define TILE_ROW(unused, name, rows, columns, warps) {KERNEL_##name, rows, columns, warps},
const TowerTile tower_tiles[TOWER_TILE_COUNT] = {TOWER_TILES(TILE_ROW, )};

bool tower_fit(const TowerParams *params, const TowerTile *tile, int boards, int64_t max_shared_bytes,
               TowerLaunch *launch) {
    int64_t rows = (int64_t)boards * params->board_rows * params->board_columns;
    int64_t warps = divide_up(rows, tile->rows) * (params->width / tile->columns);
    if (params->width % tile->columns != 0 || warps > tile->max_warps)
        return false;
    /* This keeps tower_layout's sums within 32 bits. */
    if (rows * params->row_bytes + (int64_t)boards * params->gate_floats * 4 > max_shared_bytes)
        return false;

    *launch = (TowerLaunch){.tile = tile,
                            .params = *params,
                            .blocks = divide_up(params->positions, boards),
                            .threads = warps * CUDA_WARP};
    launch->params.boards_per_block = boards;
    for (int stages = TOWER_MAX_STAGES; stages >= TOWER_MIN_STAGES; stages--) {
        launch->params.ring_stages = stages;
        launch->shared_bytes = tower_layout(&launch->params).end;
        if (launch->shared_bytes <= max_shared_bytes)
            return true;
    }
    return false;
}

/* A guess at the cycles that a slice takes, which no GPU has confirmed. The products overlap the weights'
 * arrival from L2, and partly the reads of shared memory. Blocks run in waves. */
static int64_t cost_of(const TowerLaunch *launch, int multiprocessors) {
    enum { TENSOR_CORES = 4, CYCLES_PER_PRODUCT = 6, SUMS_PER_PRODUCT = 16 * 8 };
    enum { L2_BYTES_PER_CYCLE = 32, SHARED_BYTES_PER_CYCLE = 128, ROW_BYTES = 2 * TOWER_SLICE };
    const TowerTile *tile = launch->tile;
    int64_t warps = launch->threads / CUDA_WARP;
    int64_t products = divide_up(warps, TENSOR_CORES) * tile->rows * tile->columns / SUMS_PER_PRODUCT;
    int64_t fetching = (int64_t)launch->params.width * ROW_BYTES / L2_BYTES_PER_CYCLE;
    int64_t reading = warps * (tile->rows + tile->columns) * ROW_BYTES / SHARED_BYTES_PER_CYCLE;
    int64_t cycles = max_i64(products * CYCLES_PER_PRODUCT, fetching) + reading / 2;
    return divide_up(launch->blocks, multiprocessors) * cycles;
}

bool tower_choose(const TowerParams *params, int multiprocessors, int64_t max_shared_bytes,
                  TowerLaunch *launch) {
    int64_t best_cost = INT64_MAX;
    for (int i = 0; i < TOWER_TILE_COUNT; i++)
        for (int boards = 1; boards <= params->positions; boards++) {
            TowerLaunch candidate;
            if (!tower_fit(params, &tower_tiles[i], boards, max_shared_bytes, &candidate))
                break;
            int64_t cost = cost_of(&candidate, multiprocessors);
            if (cost < best_cost) {
                *launch = candidate;
                best_cost = cost;
            }
        }
    return best_cost < INT64_MAX;
}
