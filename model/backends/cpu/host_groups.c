#include "model/backends/cpu/host_groups.h"

#include "base/integers.h"
#include "kernels/cpu/amx.h"
#include "model/backends/cpu/host_steps.h"

#include <math.h>

enum {
    /* A group gives its heaviest layer enough rows to hide loading the weights, and no more, so that
     * it stays in cache. With far fewer, sharing each layer out beats sharing the positions. */
    SPARE_GROUP_ROWS = 20,
    MIN_GROUP_ROWS = 12,
    MIN_GROUP_MULTIPLY_ADDS = 200000,
    MAX_GROUP_ARENA_BYTES = 16 << 20,
    STEP_MULTIPLY_ADDS = 8000, /* what setting up a step costs */
    ELEMENT_MULTIPLY_ADDS = 4, /* and writing one number */
    WINOGRAD_SAVING = 3,       /* how many times fewer multiply-adds it takes, roughly */
    WINOGRAD_4X4_POINTS = 36,
    AMX_GROUP_ROWS = 256,
    /* Of a core's own 2 MiB, on every processor with AMX so far. Weights and rounded rows take the rest. */
    AMX_ARENA_BYTES = 950 << 10,
};

/* A larger group must gain this much, to be worth the cache that it takes. */
static const double worthwhile_gain = 0.03;

/* For one position of a group, in multiply-adds. */
static double position_cost(const Plan *plan, const Conv *convs, double weight_cost, int64_t group) {
    double total = 1;
    for (int i = 0; i < plan->step_count; i++) {
        const Step *step = &plan->steps[i];
        bool is_winograd = step->is_layer && convs[i].method->is_winograd;
        double arithmetic = is_winograd ? step->multiply_adds / WINOGRAD_SAVING : step->multiply_adds;
        double loads = 0;
        if (step->is_layer && !is_winograd)
            loads = (double)conv_weight_count(&step->conv) * weight_cost / (double)group;
        double writes = (double)shape_count(&step->out.view.shape) * ELEMENT_MULTIPLY_ADDS;

        /* Arithmetic and loads overlap, though not perfectly. */
        total += hypot(arithmetic, loads) + writes + STEP_MULTIPLY_ADDS / (double)group;
    }
    return total;
}

/* Its step, or -1. */
static int heaviest_layer(const Plan *plan) {
    int index = -1;
    double heaviest = 0;
    for (int i = 0; i < plan->step_count; i++) {
        const Step *step = &plan->steps[i];
        if (step->is_layer && step->multiply_adds > heaviest) {
            heaviest = step->multiply_adds;
            index = i;
        }
    }
    return index;
}

static bool uses_amx(const Conv *conv) {
    return conv->method->products == PRODUCTS_BF16 || conv->method->products == PRODUCTS_BF16X3;
}

/* The rows that a line of one board takes. Lines end with their tiles, or else run on through the border. */
static double amx_line_rows(int64_t width, int64_t group) {
    return (double)min_i64(round_up(width * group, AMX_TILE_SIDE), (width + 1) * group) / (double)group;
}

/* Of the larger groups that fit the cache, the one that wastes least of its tiles. */
static int64_t amx_group(const Plan *plan, const ConvShape *shape, int64_t rows) {
    int64_t largest = clamp_i64(AMX_ARENA_BYTES / max_i64(plan->arena_bytes, 1), 1, AMX_TILE_SIDE);
    int64_t best = largest;
    for (int64_t group = largest - 1; 2 * group > largest && !conv_is_pointwise(shape); group--)
        if (amx_line_rows(shape->out.width, group) < amx_line_rows(shape->out.width, best))
            best = group;
    return max_i64(best, divide_up(AMX_GROUP_ROWS, rows));
}

GroupSizes group_sizes_of(const Plan *plan, const Conv *convs, const WeightCost *weight_cost,
                          int64_t max_batch) {
    int64_t room = clamp_i64(MAX_GROUP_ARENA_BYTES / max_i64(plan->arena_bytes, 1), 1,
                             min_i64(max_batch, HOST_MAX_GROUP));
    int heaviest = heaviest_layer(plan);
    int64_t rows = heaviest < 0 ? 1 : plan->steps[heaviest].images * conv_rows_per_image(&convs[heaviest]);
    double load = weight_cost_at(weight_cost, 0);
    int64_t worth_a_thread = 1 + (int64_t)(MIN_GROUP_MULTIPLY_ADDS / position_cost(plan, convs, load, room));
    int64_t fewest = min_i64(room, max_i64(worth_a_thread, divide_up(MIN_GROUP_ROWS, rows)));

    int64_t wanted_rows = SPARE_GROUP_ROWS + (int64_t)weight_cost_at(weight_cost, WINOGRAD_4X4_POINTS);
    int64_t best = clamp_i64(divide_up(wanted_rows, rows), fewest, room);
    if (heaviest >= 0 && uses_amx(&convs[heaviest]))
        best = clamp_i64(amx_group(plan, &convs[heaviest].shape, rows), fewest, room);
    /* The other layers, such as a dense one after convolutions, may want more. */
    while (best < room && position_cost(plan, convs, load, 2 * best) <
                              (1 - worthwhile_gain) * position_cost(plan, convs, load, best))
        best = min_i64(2 * best, room);
    return (GroupSizes){.fewest = fewest, .best = best, .most = min_i64(room, best * 3 / 2)};
}

/* The nearest whole number of groups for each thread, as long as they stay large enough. */
int64_t groups_for_batch(const GroupSizes *sizes, int64_t positions, int threads) {
    int64_t round = threads * sizes->best;
    int64_t even = threads * max_i64(1, (positions + round / 2) / round);
    return max_i64(divide_up(positions, sizes->most), min_i64(even, positions / sizes->fewest));
}
