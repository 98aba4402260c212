/* out = activation(product + bias + residual), after a library's bare product. Its reference is
 * plain_affine.
 *
 * A thread moves one run of channels in 16-byte pieces, where the `affine` kernel divides its way to
 * each number. So the channels are whole runs, and every tensor starts on 16 bytes. */
#include "kernels/cuda/epilogue_params.h"
#include "kernels/cuda/runs.cuh"

extern "C" __global__ void __launch_bounds__(CUDA_BLOCK) epilogue(const EpilogueParams p) {
    int index = thread_in_position();
    if (index >= p.runs)
        return;
    int offset = index * RUN;
    FloatRun run = load_run(p.product, element_of(p.product, offset));

    /* The library's FP16 output comes unchecked, and the activation could hide its overflow. */
    bool fits = true;
    if (p.product.storage == STORAGE_F16)
        fits = run_fits_half(run);

    add_run(run, *(const FloatRun *)(p.bias + index % p.runs_in_row * RUN));
    if (p.residual.data)
        add_run(run, load_run(p.residual, element_of(p.residual, offset)));
    activate_run(p.activation, run);
    fits &= store_run(p.out, element_of(p.out, offset), run);
    if (!fits)
        p.flags[position()] = 1;
}
