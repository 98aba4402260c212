/* The launches for the fused steps of a rewritten plan. */
#include "base/integers.h"
#include "model/backends/cuda/program/assembly.h"

static View stretched(const Fused *fused, int index) {
    View view = operand_view(&fused->operands[index]);
    return view_broadcast(&view, &fused->shapes[index]);
}

/* The heads are numbered in row-major order of all axes but the last two. */
static int32_t start_of_head(const View *matrices, int64_t head) {
    int64_t start = 0;
    for (int axis = matrices->shape.rank - 3; axis >= 0; axis--) {
        start += head % matrices->shape.dims[axis] * matrices->strides[axis];
        head /= matrices->shape.dims[axis];
    }
    return (int32_t)start;
}

static int32_t size_from_end(const Fused *fused, int index, int axis) {
    return (int32_t)fused->shapes[index].dims[fused->shapes[index].rank + axis];
}

static DeviceMatrix describe_matrices(Assembly *assembly, const Fused *fused, int index, AttentionHead *heads,
                                      int64_t head_count) {
    View view = stretched(fused, index);
    for (int64_t head = 0; heads && head < head_count; head++)
        heads[head].starts[index] = start_of_head(&view, head);

    DeviceTensor tensor = assembly_tensor(assembly, &fused->operands[index]);
    int32_t down = (int32_t)view.strides[view.shape.rank - 2];
    int32_t across = (int32_t)view.strides[view.shape.rank - 1];
    if (index == ATTENTION_KEYS) /* the plan has them transposed */
        return (DeviceMatrix){tensor, across, down};
    return (DeviceMatrix){tensor, down, across};
}

static void add_attention(Assembly *assembly, const Fused *fused) {
    AttentionParams params = {.flags = assembly->flags,
                              .queries = size_from_end(fused, ATTENTION_QUERIES, -2),
                              .keys = size_from_end(fused, ATTENTION_VALUES, -2),
                              .key_width = size_from_end(fused, ATTENTION_QUERIES, -1),
                              .value_width = size_from_end(fused, ATTENTION_VALUES, -1),
                              .rule = fused->scores};
    int64_t head_count = shape_count(&fused->shapes[ATTENTION_OUT]) / params.queries / params.value_width;
    void *heads = NULL;
    params.heads =
        assembly_constant(assembly, NULL, FORM_PLAIN, head_count * (int64_t)sizeof(AttentionHead), &heads);
    for (int i = 0; i < ATTENTION_MATRICES; i++)
        if (operand_is_present(&fused->operands[i]))
            params.matrices[i] = describe_matrices(assembly, fused, i, heads, head_count);

    static const struct {
        KernelId id;
        int64_t width;
    } kernels[] = {{KERNEL_attention_32, 32}, {KERNEL_attention_64, 64}, {KERNEL_attention_128, 128}};
    int choice = 0;
    while (kernels[choice].width < max_i64(params.key_width, params.value_width))
        choice++;

    Launch *launch = assembly_launch(assembly, kernels[choice].id, ATTENTION_THREADS);
    launch->blocks = head_count * divide_up(params.queries, ATTENTION_TILE);
    launch->shared_bytes = ATTENTION_SHARED_BYTES(kernels[choice].width);
    launch->params.attention = params;
}

static void add_products(Assembly *assembly, const Fused *fused) {
    DeviceTensor tensors[AXES_MAX_TENSORS];
    View views[AXES_MAX_TENSORS];
    for (int i = 0; i < AXES_MAX_TENSORS; i++) {
        tensors[i] = assembly_tensor(assembly, &fused->operands[i]);
        views[i] = stretched(fused, i);
    }
    Launch *launch = assembly_elementwise(assembly, KERNEL_two_products, tensors, views, AXES_MAX_TENSORS);
    launch->params.elementwise.op = fused->products;
}

static void add_norm(Assembly *assembly, const Fused *fused) {
    int64_t length = fused->norm.length;
    int64_t lines = shape_count(&fused->operands[NORM_OUT].view.shape) / length;
    NormParams params = {.out = assembly_tensor(assembly, &fused->operands[NORM_OUT]),
                         .sum = assembly_tensor(assembly, &fused->sum),
                         .in = assembly_tensor(assembly, &fused->operands[NORM_IN]),
                         .residual = assembly_tensor(assembly, &fused->operands[NORM_RESIDUAL]),
                         .flags = assembly->flags,
                         .lines = (int32_t)lines,
                         .length = (int32_t)length,
                         .rule = fused->norm.rule};
    params.gains = assembly_tensor(assembly, &fused->operands[NORM_GAINS]).data;
    params.shifts = assembly_tensor(assembly, &fused->operands[NORM_SHIFTS]).data;

    int64_t warps = min_i64(lines, NORM_THREADS / CUDA_WARP);
    KernelId kernel = length % CUDA_RUN == 0 ? KERNEL_norm_runs : KERNEL_norm_ragged;
    Launch *launch = assembly_launch(assembly, kernel, warps * CUDA_WARP);
    launch->blocks = divide_up(lines, warps);
    launch->shared_bytes = warps * length * (int64_t)sizeof(float);
    launch->params.norm = params;
}

void assemble_fused(Assembly *assembly, const Fused *fused) {
    if (fused->kind == FUSED_ATTENTION)
        add_attention(assembly, fused);
    else if (fused->kind == FUSED_PRODUCTS)
        add_products(assembly, fused);
    else if (fused->kind == FUSED_NORM)
        add_norm(assembly, fused);
}
