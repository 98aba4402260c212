/* A tower for the kernels of kernels/cuda/tower.cuh: its ops over numbered values, and the arrays that they
 * read. tower_launch.c makes one from a plan, tower_packing.c lays it out, and tower_tiles.c fits it to a
 * batch. */
#pragma once

#include "kernels/cuda/catalog.h"
#include "model/plan/plan.h"

/* A longer tower takes several launches. */
enum { TOWER_MAX_PARTS = 512, TOWER_MAX_SLOTS = 4, NO_VALUE = -1, IN_SCRATCH = -2 };

/* The number for channel c is `data[c * stride]`. */
typedef struct {
    const float *data; /* or NULL */
    int64_t stride;
} PerChannel;

typedef struct {
    const float *weights; /* [outputs][inputs], and then [taps] for a convolution */
    const float *bias;    /* or NULL */
} TowerLayer;

typedef struct {
    TowerOp op;            /* tower_lay_out fills its padding, its slots and its constants */
    int in, residual, out; /* values, or NO_VALUE; each is written before it is read */
    /* The op's tensor, if it has one, is `source`. If that is NULL, it is the value `home`, or IN_SCRATCH. */
    const Operand *source;
    int home;
    union {
        struct {
            TowerLayer layer;
            int outputs;
        } conv;
        struct {
            PerChannel scale, shift;
        } affine;
        struct {
            TowerLayer squeeze, scale, shift;
        } gates;
    };
} TowerPart;

typedef struct {
    TowerParams params; /* the caller fills the board and the width */
    TowerPart parts[TOWER_MAX_PARTS];
    int part_count;
    int64_t op_bytes, constant_bytes, weight_bytes;
} Tower;

/* A convolution may become two parts, since the kernel fuses only a clamp with it. */
void tower_add(Tower *tower, const TowerPart *part);

/* Fills the sizes, and those of `params` that do not depend on the batch. Fails if more than
 * TOWER_MAX_SLOTS values are live at once. */
bool tower_lay_out(Tower *tower);

/* Each destination starts as zeros. */
void tower_pack_ops(const Tower *tower, TowerOp *ops);
void tower_pack_constants(const Tower *tower, float *constants);
void tower_pack_weights(const Tower *tower, uint16_t *halves);

typedef struct {
    KernelId kernel;
    int rows, columns, max_warps;
} TowerTile;

#define TOWER_COUNT_TILE(...) +1 /* NOLINT(bugprone-macro-parentheses) */
enum { TOWER_TILE_COUNT = TOWER_TILES(TOWER_COUNT_TILE, ) };
extern const TowerTile tower_tiles[TOWER_TILE_COUNT];

typedef struct {
    const TowerTile *tile;
    TowerParams params;
    int64_t blocks, threads, shared_bytes;
} TowerLaunch;

/* For `params->positions`, with that many boards in a block and as many stages as there is room for. Fails
 * if they do not fit the tile's registers or the shared memory. */
bool tower_fit(const TowerParams *params, const TowerTile *tile, int boards, int64_t max_shared_bytes,
               TowerLaunch *launch);

/* The tile and the boards in a block that should finish soonest. Fails if not even one board fits. */
bool tower_choose(const TowerParams *params, int multiprocessors, int64_t max_shared_bytes,
                  TowerLaunch *launch);
