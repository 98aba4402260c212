/* The entry points of the attention experiment. */
#include "kernels/cuda/attention.cuh"

/* Blocks hide each other's waits for tiles. So many fit a multiprocessor without spilling registers. */
#define DEFINE_ATTENTION(width, blocks)                                                                      \
    extern "C" __global__ void __launch_bounds__(ATTENTION_THREADS, blocks)                                  \
        attention_##width(const __grid_constant__ AttentionParams p) {                                       \
        attend<width>(p);                                                                                    \
    }
DEFINE_ATTENTION(32, 4)
DEFINE_ATTENTION(64, 3)
DEFINE_ATTENTION(128, 2)

/* out = a * b + c * d, or minus under MAP_SUB, over any strides: half of a rotation of queries or keys. */
extern "C" __global__ void __launch_bounds__(CUDA_BLOCK) two_products(const ElementwiseParams p) {
    if (thread_in_position() >= p.axes->count)
        return;
    Offsets<AXES_MAX_TENSORS> at = locate<AXES_MAX_TENSORS>(p.axes, thread_in_position());
    float first = load(p.tensors[1], at.of[1]) * load(p.tensors[2], at.of[2]);
    float second = load(p.tensors[3], at.of[3]) * load(p.tensors[4], at.of[4]);
    store(p.tensors[0], at.of[0], p.op == MAP_SUB ? first - second : first + second, p.flags);
}
