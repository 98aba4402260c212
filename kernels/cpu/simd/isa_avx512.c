/* A 6x64 tile keeps 24 sums, 4 weight vectors and a broadcast in the 32 registers. */
#define ISA_SYMBOL isa_avx512
#define ISA_VNNI_SYMBOL isa_avx512_vnni
#define ISA_AMX_SYMBOL isa_amx
#define ISA_NAME "avx512"
#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4
#include "kernels/cpu/simd/descriptor.h"
