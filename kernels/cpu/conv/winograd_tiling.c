#include "kernels/cpu/conv/winograd_tiling.h"

#include "kernels/cpu/panels.h"

#include <math.h>

enum { DERIVING_COST = 3 };    /* of one weight, in multiply-adds: two, and the loads */
enum { INT16_INPUT_COST = 3 }; /* of transforming and rounding, as a multiple of its share in FP32 */

AxisTiling winograd_tile_axis(int64_t length, int max_tile) {
    int64_t count = divide_up(length, max_tile);
    int64_t size = divide_up(length, count);
    return (AxisTiling){(int)size, count, length - count * (size - 1)};
}

WinogradTiling winograd_largest_tiling(const ConvShape *shape, int max_tile) {
    return (WinogradTiling){winograd_tile_axis(shape->out.height, max_tile),
                            winograd_tile_axis(shape->out.width, max_tile)};
}

typedef struct {
    const Isa *isa;
    const ConvShape *shape;
    Products products;
    const WeightCost *weight_cost;
    int64_t images, parts;
} Problem;

/* The slowest thread's time, in products of one point with a whole plane of weights. */
static double time_of(const Problem *problem, WinogradSchedule schedule) {
    const ConvShape *shape = problem->shape;
    int64_t height = divide_up(shape->out.height, schedule.in_bands ? problem->parts : 1);
    AxisTiling y = winograd_tile_axis(height, schedule.tile_height);
    AxisTiling x = winograd_tile_axis(shape->out.width, schedule.tile_width);
    double points = (double)(problem->images * (height + 2 * y.count) * (shape->out.width + 2 * x.count));
    int loaded = schedule.derives ? WINOGRAD_SOURCE_PLANES : x.size + 2;
    int64_t passes = divide_up(problem->images * y.count * x.count, problem->isa->tile_rows);
    double products = points + DERIVING_COST * (double)(passes * (y.size + 2) * (x.size + 2 - loaded));
    int planes = (y.size + 2) * loaded;
    double loads = planes * weight_cost_at(problem->weight_cost, planes);
    /* Prefetching hides most of the lesser behind the greater. */
    double multiplying = sqrt(products * products + loads * loads);
    double input = points * problem->isa->lanes / (double)shape->out.channels;
    double output = points * problem->isa->lanes / (double)shape->in.channels;
    if (problem->products == PRODUCTS_INT16) { /* multiplying and loading both take half as long */
        input *= INT16_INPUT_COST;
        output *= 2;
    }
    if (schedule.in_bands || problem->parts == 1)
        return multiplying + input + output;
    /* Each thread transforms the whole input, much of which it fetches from another's cache. */
    int64_t panels = panels_of(problem->isa, shape->in.channels, shape->out.channels).count;
    return (multiplying + output) * (double)divide_up(panels, problem->parts) / (double)panels + 2 * input;
}

static WinogradSchedule fastest(const Problem *problem, const WinogradTiling *largest) {
    WinogradSchedule best = {0};
    double least = INFINITY;
    int forms = problem->parts > 1 && problem->parts <= problem->shape->out.height ? 4 : 2;
    for (int height = 1; height <= largest->y.size; height++)
        for (int width = 1; width <= largest->x.size; width++)
            for (int form = 0; form < forms; form++) {
                WinogradSchedule schedule = {(uint8_t)height, (uint8_t)width, form % 2, form / 2};
                if (schedule.derives && problem->products != PRODUCTS_FP32)
                    continue; /* rounded weights no longer lie on one quadratic */
                double time = time_of(problem, schedule);
                if (time < least) {
                    best = schedule;
                    least = time;
                }
            }
    return best;
}

WinogradSchedules winograd_schedule(const Isa *isa, const ConvShape *shape, int max_tile, Products products,
                                    const WeightCost *weight_cost) {
    WinogradTiling largest = winograd_largest_tiling(shape, max_tile);
    WinogradSchedules schedules;
    for (int images = 1; images <= WINOGRAD_SCHEDULED_IMAGES; images++)
        for (int parts = 1; parts <= WINOGRAD_MAX_PARTS; parts++)
            schedules.best[images - 1][parts - 1] =
                fastest(&(Problem){isa, shape, products, weight_cost, images, parts}, &largest);
    return schedules;
}
