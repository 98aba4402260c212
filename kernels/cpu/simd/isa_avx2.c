/* A 6x16 tile keeps 12 sums, 2 weight vectors and a broadcast in the 16 registers. */
#define ISA_SYMBOL isa_avx2
#define ISA_VNNI_SYMBOL isa_avx2_vnni
#define ISA_NAME "avx2"
#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#include "kernels/cpu/simd/descriptor.h"
