#include "model/backends/cuda/program/assembly.h"

#include "base/integers.h"
#include "kernels/walk.h"

#include <assert.h>
#include <string.h>

enum { ALIGNMENT_BYTES = 64, BIAS_MULTIPLE = 8 };

uint64_t assembly_reserve(Assembly *assembly, int64_t bytes) {
    Program *program = assembly->program;
    uint64_t address = assembly->working + (uint64_t)program->working_bytes;
    program->working_bytes += round_up(program->options.capacity * bytes, ALIGNMENT_BYTES);
    return address;
}

void assembly_move_buffer(Assembly *assembly, int buffer) {
    const Buffer *buffers = assembly->plan->buffers;
    for (int dead = 0; dead < buffer; dead++)
        if (assembly->moved[dead] && buffers[dead].last_step < assembly->step &&
            buffers[dead].bytes >= buffers[buffer].bytes) {
            assembly->moved[buffer] = assembly->moved[dead];
            assembly->moved[dead] = 0;
            return;
        }
    assembly->moved[buffer] = assembly_reserve(assembly, buffers[buffer].bytes);
}

uint64_t assembly_constant(Assembly *assembly, const void *source, ConstantForm form, int64_t bytes,
                           void **fill) {
    *fill = NULL;
    for (int i = 0; source && i < assembly->known_count; i++)
        if (assembly->known[i].source == source && assembly->known[i].form == form)
            return assembly->known[i].address;

    int64_t offset = assembly->program->constant_bytes;
    uint64_t address = assembly->constants + (uint64_t)offset;
    assembly->program->constant_bytes += round_up(bytes, ALIGNMENT_BYTES);
    *fill = assembly->image ? assembly->image + offset : NULL;
    if (source)
        assembly->known[assembly->known_count++] = (KnownConstant){source, form, address};
    return address;
}

uint64_t assembly_table(Assembly *assembly, const void *table, int64_t bytes) {
    void *fill = NULL;
    uint64_t address = assembly_constant(assembly, NULL, FORM_PLAIN, bytes, &fill);
    if (fill && bytes > 0)
        memcpy(fill, table, (size_t)bytes);
    return address;
}

uint64_t assembly_bias(Assembly *assembly, const Step *layer) {
    const float *bias = layer->in[AFFINE_SHIFT].view.data;
    int64_t count = layer->conv.out.channels;
    void *fill = NULL;
    uint64_t address =
        assembly_constant(assembly, bias, FORM_BIAS, 4 * round_up(count, BIAS_MULTIPLE), &fill);
    if (fill && bias)
        memcpy(fill, bias, (size_t)count * sizeof *bias);
    return address;
}

DeviceTensor assembly_tensor(Assembly *assembly, const Operand *operand) {
    const View *view = &operand->view;
    int64_t width = element_bytes(view->element);
    if (operand->buffer != NO_BUFFER) {
        const Buffer *buffer = &assembly->plan->buffers[operand->buffer];
        Storage storage = view->element == ELEMENT_I64 ? STORAGE_I64 : assembly->storages[operand->buffer];
        uint64_t address = assembly->moved[operand->buffer];
        if (!address)
            address = assembly->arena + (uint64_t)(assembly->program->options.capacity * buffer->offset);
        address += (uint64_t)(operand->start * storage_bytes(storage));
        return (DeviceTensor){address, (int32_t)(buffer->bytes / width), storage};
    }
    if (!view->data)
        return (DeviceTensor){0};

    int64_t bytes = shape_count(&view->shape) * width;
    void *fill = NULL;
    uint64_t address = assembly_constant(assembly, view->data, FORM_PLAIN, bytes, &fill);
    if (fill)
        memcpy(fill, view->data, (size_t)bytes);
    return (DeviceTensor){address, 0, view->element == ELEMENT_I64 ? STORAGE_I64 : STORAGE_F32};
}

View operand_view(const Operand *operand) {
    View view = operand->view;
    view.data = operand_is_present(operand) ? (void *)operand : NULL;
    return view;
}

Axes axes_of(const View *views, int count) {
    WalkAxis merged[VIEW_MAX_RANK];
    int rank = walk_merge_axes(views, count, merged);
    Axes axes = {.count = (int32_t)shape_count(&views[0].shape)};
    for (int axis = 0; axis < rank && merged[axis].size > 1; axis++) {
        axes.axes[axis].size = (int32_t)merged[axis].size;
        for (int i = 0; i < count; i++)
            axes.axes[axis].strides[i] = (int32_t)merged[axis].strides[i];
        axes.rank++;
    }
    return axes;
}

Axes reduced_axes(const View *out, const View *in) {
    View block = *in;
    for (int axis = 0; axis < in->shape.rank; axis++)
        block.shape.dims[axis] = out->shape.dims[axis] == 1 ? in->shape.dims[axis] : 1;
    return axes_of((View[]){block, block}, 2);
}

Launch *assembly_launch(Assembly *assembly, KernelId kernel, int64_t threads) {
    Launch *launch = &assembly->program->launches[assembly->program->launch_count++];
    *launch = (Launch){.kernel = kernel,
                       .blocks = divide_up(threads, CUDA_BLOCK),
                       .threads = min_i64(CUDA_BLOCK, round_up(threads, CUDA_WARP)),
                       .library = NO_LIBRARY,
                       .variant = assembly->variant,
                       .needed_by = assembly->needed_by,
                       .step = assembly->step};
    return launch;
}

Launch *assembly_elementwise(Assembly *assembly, KernelId kernel, const DeviceTensor *tensors,
                             const View *views, int count) {
    assert(count <= AXES_MAX_TENSORS);
    Axes axes = axes_of(views, count);
    Launch *launch = assembly_launch(assembly, kernel, axes.count);
    launch->params.elementwise = (ElementwiseParams){.axes = assembly_table(assembly, &axes, sizeof axes),
                                                     .flags = assembly->flags,
                                                     .seeds = assembly->seeds,
                                                     .salt = (uint32_t)assembly->step};
    memcpy(launch->params.elementwise.tensors, tensors, (size_t)count * sizeof *tensors);
    return launch;
}

DeviceWindowAxis device_window_axis(const WindowAxis *axis, int64_t in, int64_t out) {
    return (DeviceWindowAxis){(int32_t)in,
                              (int32_t)out,
                              (int32_t)axis->size,
                              (int32_t)axis->stride,
                              (int32_t)axis->dilation,
                              (int32_t)axis->pad_before,
                              (int32_t)axis->pad_after};
}
