/* Finds a * b + c * d and a * b - c * d, which is how queries and keys are turned by their position. */
#include "model/backends/cuda/rewrite/matching.h"

enum { FIRST_PRODUCT = 1, SECOND_PRODUCT = 3 };

static void take_factors(const Rewrite *rewrite, Group *group, int index, const Step *product) {
    for (int i = AFFINE_X; i <= AFFINE_SCALE; i++) {
        group_set_operand(group, index + i, &product->in[i], &product->out.view.shape);
        group->fused.prefers_half[index + i] = is_from_half_layer(rewrite, &product->in[i]);
    }
}

static bool take_product(const Rewrite *rewrite, Group *group, int index, const Step *sum, int slot) {
    const Step *product = private_writer_of(rewrite, &sum->in[slot]);
    if (!is_bare_product(product) || !is_same_view(&product->out, &sum->in[slot]) ||
        !shape_equal(&product->out.view.shape, &sum->out.view.shape))
        return false;
    group_add(group, product);
    take_factors(rewrite, group, index, product);
    return true;
}

static bool take_difference(const Rewrite *rewrite, Group *group, const Step *difference) {
    group->fused.products = MAP_SUB;
    if (!take_product(rewrite, group, FIRST_PRODUCT, difference, 0))
        return false;
    return take_product(rewrite, group, SECOND_PRODUCT, difference, 1);
}

/* The passes have already put one of the products into the sum's own step. */
static bool take_sum(const Rewrite *rewrite, Group *group, const Step *sum) {
    if (sum->op.activation.kind != ACTIVATION_NONE || is_absent(&sum->in[AFFINE_SCALE]) ||
        !is_absent(&sum->in[AFFINE_RESIDUAL]))
        return false;
    group->fused.products = MAP_ADD;
    take_factors(rewrite, group, FIRST_PRODUCT, sum);
    return take_product(rewrite, group, SECOND_PRODUCT, sum, AFFINE_SHIFT);
}

static bool take_products(const Rewrite *rewrite, Group *group, const Step *sum) {
    if (is_map(sum, MAP_SUB))
        return take_difference(rewrite, group, sum);
    if (is_primitive(sum, PRIMITIVE_AFFINE))
        return take_sum(rewrite, group, sum);
    return false;
}

static void fuse_rotation(Rewrite *rewrite, const Step *writer) {
    bool is_copy = is_primitive(writer, PRIMITIVE_COPY);
    const Step *sum = is_copy ? private_writer_of(rewrite, &writer->in[0]) : writer;
    Group group;
    group_start(&group, FUSED_PRODUCTS);
    if (!sum || !take_products(rewrite, &group, sum))
        return;

    group_add(&group, sum);
    Operand out = sum->out;
    if (is_copy)
        group_skip_copy(rewrite, &group, sum, &out);
    group_set_operand(&group, 0, &out, &out.view.shape);
    rewrite_fuse(rewrite, &group);
}

void fuse_rotations(Rewrite *rewrite, int buffer) {
    if (buffer == NO_BUFFER)
        return;
    for (int i = rewrite->plan.buffers[buffer].first_step; i <= rewrite->uses[buffer].writer; i++)
        if (rewrite->plan.steps[i].out.buffer == buffer)
            fuse_rotation(rewrite, &rewrite->plan.steps[i]);
}
