#include "model/backends/cpu/host_methods.h"

#include "base/integers.h"

enum { WEIGHT_MULTIPLY_ADDS = 8 }; /* what loading one costs, roughly */

/* Layers far below the mean cost are a network's heads and gates. Narrow products would save no time there,
 * and would add the most error. */
static const double least_share_of_mean_cost = 0.1;

static double layer_cost(const Step *step) {
    return step->multiply_adds + WEIGHT_MULTIPLY_ADDS * (double)conv_weight_count(&step->conv);
}

static double least_narrowed_cost(const Plan *plan) {
    double total = 0;
    int layers = 0;
    for (int i = 0; i < plan->step_count; i++)
        if (plan->steps[i].is_layer) {
            total += layer_cost(&plan->steps[i]);
            layers++;
        }
    return layers > 0 ? least_share_of_mean_cost * total / layers : 0;
}

/* A quantised graph rounds its sums, so they must be as exact as FP32 can make them. */
static int max_tile_of(const BackendSetup *setup) {
    return setup->plan->graph->is_quantised ? 0 : setup->max_tile;
}

static const ConvMethod *method_of(const BackendSetup *setup, InputRoute route, int index,
                                   double least_cost) {
    if (route == INPUT_CONVOLVED && index == 1)
        return &conv_planar;
    const Step *step = &setup->plan->steps[index];
    bool stays_wide = setup->plan->graph->is_quantised || layer_cost(step) < least_cost;
    return conv_choose_method(setup->isa, &step->conv, max_tile_of(setup),
                              stays_wide ? PRODUCTS_FP32 : setup->products);
}

void host_choose_methods(const BackendSetup *setup, const Isa *isa, InputRoute route, Conv *convs) {
    const Plan *plan = setup->plan;
    double least_cost = least_narrowed_cost(plan);
    for (int i = 0; i < plan->step_count; i++) {
        const Step *step = &plan->steps[i];
        if (!step->is_layer)
            continue;
        convs[i] = (Conv){.method = isa ? method_of(setup, route, i, least_cost) : &conv_blas,
                          .isa = isa,
                          .shape = step->conv,
                          .activation = step->op.activation,
                          .max_tile = max_tile_of(setup)};
        if (convs[i].method->products == PRODUCTS_INT16)
            convs[i].max_tile = setup->max_int16_tile;
    }
}

NarrowedLayers host_narrowed_layers(const BackendSetup *setup) {
    const Plan *plan = setup->plan;
    InputRoute route = host_input_route(setup->isa, plan);
    double least_cost = least_narrowed_cost(plan);
    NarrowedLayers narrowed = {0};
    for (int i = 0; i < plan->step_count; i++) {
        if (!plan->steps[i].is_layer)
            continue;
        const ConvMethod *method = method_of(setup, route, i, least_cost);
        if (method->products != setup->products) {
            narrowed.other_multiply_adds += plan->steps[i].multiply_adds;
            continue;
        }
        narrowed.multiply_adds += plan->steps[i].multiply_adds;
        if (method->is_winograd) {
            WinogradTiling tiling = winograd_largest_tiling(&plan->steps[i].conv, setup->max_int16_tile);
            narrowed.largest_tile =
                (int)max_i64(narrowed.largest_tile, max_i64(tiling.y.size, tiling.x.size));
        }
    }
    return narrowed;
}
