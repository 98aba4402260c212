/* The entry points, one for each row of the list in tower_params.h. */
#include "kernels/cuda/tower.cuh"

#define DEFINE_TOWER(unused, name, rows, columns, warps)                                                     \
    extern "C" __global__ void __launch_bounds__((warps)*CUDA_WARP, 1) name(const TowerParams p) {           \
        run_tower<rows, columns>(p);                                                                         \
    }
TOWER_TILES(DEFINE_TOWER, )
