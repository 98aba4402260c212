#define ISA_SYMBOL isa_emulated16
#define ISA_VNNI_SYMBOL isa_emulated16_vnni
#define ISA_AMX_SYMBOL isa_emulated_amx
#define ISA_NAME "emulated16"
#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4
#include "kernels/cpu/simd/descriptor.h"
