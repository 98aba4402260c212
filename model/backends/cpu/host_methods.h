/* Which method computes each layer of a plan. */
#pragma once

#include "kernels/cpu/conv/conv.h"
#include "model/backends/backend.h"
#include "model/backends/cpu/host_inputs.h"

/* Fills in `convs`, which is parallel to the plan's steps, short of packing them. With no `isa`, the method
 * is OpenBLAS's. */
void host_choose_methods(const BackendSetup *setup, const Isa *isa, InputRoute route, Conv *convs);

/* Of the layers that would use the setup's products. */
typedef struct {
    double multiply_adds, other_multiply_adds; /* of a position, in those layers and in the rest */
    int largest_tile;                          /* Winograd's, or 0 */
} NarrowedLayers;

NarrowedLayers host_narrowed_layers(const BackendSetup *setup);
