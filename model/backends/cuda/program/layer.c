/* Convolutions and dense layers. Our kernels, cuDNN and cuBLAS all read the same packed weights. */
#include "base/integers.h"
#include "kernels/half.h"
#include "model/backends/cuda/program/assembly.h"

#include <string.h>

/* Below this, a separate launch for the epilogue should cost more than cuBLAS can gain. */
enum { CUBLAS_MIN_MULTIPLY_ADDS = 1 << 26 };

Storage layer_storage(const ProgramOptions *options, const Step *step) {
    return options->precision == PRECISION_FP16 && step_suits_fp16(step) ? STORAGE_F16 : STORAGE_F32;
}

/* From [outputs][channels][taps] to [outputs][taps][padded channels]. */
static uint64_t pack_weights(Assembly *assembly, const Step *step, Storage storage, int64_t padded) {
    const ConvShape *shape = &step->conv;
    const float *weights = step->in[AFFINE_SCALE].view.data;
    int64_t taps = shape->window.y.size * shape->window.x.size;
    void *fill = NULL;
    uint64_t address =
        assembly_constant(assembly, weights, storage == STORAGE_F16 ? FORM_TAPS_F16 : FORM_TAPS_F32,
                          shape->out.channels * taps * padded * storage_bytes(storage), &fill);
    if (!fill)
        return address;

    for (int64_t output = 0; output < shape->out.channels; output++)
        for (int64_t channel = 0; channel < shape->in.channels; channel++)
            for (int64_t tap = 0; tap < taps; tap++) {
                float weight = weights[(output * shape->in.channels + channel) * taps + tap];
                int64_t index = (output * taps + tap) * padded + channel;
                if (storage == STORAGE_F16)
                    ((uint16_t *)fill)[index] = half_from_float(weight);
                else
                    ((float *)fill)[index] = weight;
            }
    return address;
}

/* The input in that storage and with that many channels, by way of the scratch if need be. */
static uint64_t prepare_input(Assembly *assembly, const Step *step, Storage storage, int64_t padded) {
    const ImageShape *image = &step->conv.in;
    DeviceTensor in = assembly_tensor(assembly, &step->in[AFFINE_X]);
    if (in.storage == storage && image->channels == padded)
        return in.data;
    int64_t rows = step->images * image->height * image->width;
    Program *program = assembly->program;
    program->padded_bytes = max_i64(program->padded_bytes, rows * padded * storage_bytes(storage));
    Launch *launch = assembly_launch(assembly, KERNEL_pad_channels, rows * padded);
    launch->params.pad = (PadParams){.out = {assembly->padded, (int32_t)(rows * padded), storage},
                                     .in = in,
                                     .flags = assembly->flags,
                                     .rows = (int32_t)rows,
                                     .channels = (int32_t)image->channels,
                                     .padded_channels = (int32_t)padded};
    return assembly->padded;
}

/* cuDNN pads both ends alike, and derives the output's size from that. */
static bool suits_cudnn(const DeviceWindowAxis *axis) {
    int32_t span = axis->in + 2 * axis->pad_before - (axis->size - 1) * axis->dilation - 1;
    return axis->pad_before >= 0 && span >= 0 && span / axis->stride + 1 == axis->out;
}

static bool suits_library(LibraryKind library, const Step *step, const ConvParams *params) {
    if (library == LIBRARY_CUBLAS)
        return conv_is_pointwise(&step->conv);
    return step->op.primitive == PRIMITIVE_CONV && suits_cudnn(&params->y) && suits_cudnn(&params->x);
}

static LayerTag standard_tag(const ProgramOptions *options, const Step *step, const ConvParams *params) {
    LayerTag tag = {.rows = params->rows_per_position,
                    .columns = params->out_channels,
                    .usual_library = NO_LIBRARY,
                    .library_from = INT64_MAX};
    if (options->may_use[LIBRARY_CUDNN] && suits_library(LIBRARY_CUDNN, step, params)) {
        tag.usual_library = LIBRARY_CUDNN;
        tag.library_from = 1;
    } else if (options->may_use[LIBRARY_CUBLAS] && suits_library(LIBRARY_CUBLAS, step, params)) {
        tag.usual_library = LIBRARY_CUBLAS;
        tag.library_from = divide_up(CUBLAS_MIN_MULTIPLY_ADDS, max_i64(1, (int64_t)step->multiply_adds));
    }
    return tag;
}

/* Whether they have the same ways, at about the same costs. A residual makes too little difference. */
static bool have_one_shape(const Launch *a, const Launch *b) {
    const ConvParams *first = &a->params.conv;
    const ConvParams *second = &b->params.conv;
    return a->storage == b->storage && a->layer.libraries == b->layer.libraries &&
           first->rows_per_position == second->rows_per_position &&
           first->in_channels == second->in_channels && first->out_channels == second->out_channels &&
           memcmp(&first->y, &second->y, sizeof first->y) == 0 &&
           memcmp(&first->x, &second->x, sizeof first->x) == 0;
}

static int shape_of(Assembly *assembly, const Launch *layer) {
    for (int shape = 0; shape < assembly->shape_count; shape++)
        if (have_one_shape(assembly->shapes[shape], layer))
            return shape;
    if (assembly->shape_count == MAX_TUNED_SHAPES)
        return MAX_TUNED_SHAPES;
    assembly->shapes[assembly->shape_count++] = layer;
    return assembly->shape_count - 1;
}

static void join_layer(Launch *launch, LaunchKind kind, LibraryKind library, const Launch *own) {
    launch->kind = kind;
    launch->library = library;
    launch->storage = own->storage;
    launch->layer = own->layer;
}

static Launch *add_affine_epilogue(Assembly *assembly, const ConvParams *params, DeviceTensor product) {
    Shape shape = {2, {params->rows_per_position, params->out_channels}};
    View whole = view_dense(&shape, ELEMENT_F32, &shape);
    View by_column = {&shape, ELEMENT_F32, shape, {0, 1}};
    Launch *launch = assembly_elementwise(
        assembly, KERNEL_affine,
        (DeviceTensor[]){params->out, product, {0}, {params->bias, 0, STORAGE_F32}, params->residual},
        (View[]){whole, whole, whole, by_column, whole}, AXES_MAX_TENSORS);
    launch->params.elementwise.activation = params->activation;
    return launch;
}

static Launch *add_vector_epilogue(Assembly *assembly, const ConvParams *params, DeviceTensor product) {
    int32_t runs_in_row = params->out_channels / CUDA_RUN;
    int32_t runs = params->rows_per_position * runs_in_row;
    Launch *launch = assembly_launch(assembly, KERNEL_epilogue, runs);
    launch->params.epilogue = (EpilogueParams){.out = params->out,
                                               .product = product,
                                               .residual = params->residual,
                                               .bias = params->bias,
                                               .flags = params->flags,
                                               .runs = runs,
                                               .runs_in_row = runs_in_row,
                                               .activation = params->activation};
    return launch;
}

/* The library's bare product goes to the scratch. Our own epilogue follows, since a fused ReLU of
 * the library's could hide an overflow. */
static void add_library_way(Assembly *assembly, const Launch *own, LibraryKind library, KernelId epilogue) {
    const ConvParams *params = &own->params.conv;
    bool stays_fp32 = library == LIBRARY_CUBLAS && epilogue == KERNEL_affine;
    DeviceTensor product = {assembly->product, params->rows_per_position * params->out_channels,
                            stays_fp32 ? STORAGE_F32 : own->storage};
    Program *program = assembly->program;
    program->uses[library] = true;
    program->product_bytes =
        max_i64(program->product_bytes, product.position_stride * storage_bytes(product.storage));

    Launch *launch = assembly_launch(assembly, epilogue, 1);
    join_layer(launch, LAUNCH_LIBRARY, library, own);
    launch->params.conv = *params;
    launch->params.conv.out = product;

    if (epilogue == KERNEL_epilogue)
        launch = add_vector_epilogue(assembly, params, product);
    else
        launch = add_affine_epilogue(assembly, params, product);
    join_layer(launch, LAUNCH_EPILOGUE, library, own);
}

static void add_ways(Assembly *assembly, const Step *step, Storage storage, const ConvParams *params) {
    const ProgramOptions *options = &assembly->program->options;
    Launch *own = assembly_launch(assembly, KERNEL_COUNT, 1);
    own->kind = LAUNCH_CONV;
    own->storage = storage;
    own->params.conv = *params;
    own->layer = standard_tag(options, step, params);
    for (LibraryKind library = 0; library < LIBRARY_COUNT; library++) {
        bool is_usual = library == own->layer.usual_library && own->layer.library_from <= options->capacity;
        if (is_usual || (options->may_try[library] && suits_library(library, step, params)))
            own->layer.libraries |= 1U << library;
    }
    own->layer.shape = shape_of(assembly, own);

    bool has_vectors =
        options->experiments & experiment_bit(EXPERIMENT_epilogue) && params->out_channels % CUDA_RUN == 0;
    for (LibraryKind library = 0; library < LIBRARY_COUNT; library++) {
        if (!(own->layer.libraries & 1U << library))
            continue;
        if (has_vectors)
            add_library_way(assembly, own, library, KERNEL_epilogue);
        add_library_way(assembly, own, library, KERNEL_affine);
    }
}

void assemble_layer(Assembly *assembly, const Step *step) {
    const ProgramOptions *options = &assembly->program->options;
    const ConvShape *shape = &step->conv;
    Storage storage = layer_storage(options, step);
    int64_t padded = round_up(max_i64(shape->in.channels, 1), CUDA_CHUNK_BYTES / storage_bytes(storage));
    ConvParams params = {.out = assembly_tensor(assembly, &step->out),
                         .residual = assembly_tensor(assembly, &step->in[AFFINE_RESIDUAL]),
                         .flags = assembly->flags,
                         .y = device_window_axis(&shape->window.y, shape->in.height, shape->out.height),
                         .x = device_window_axis(&shape->window.x, shape->in.width, shape->out.width),
                         .rows_per_position = (int32_t)(step->images * shape->out.height * shape->out.width),
                         .in_channels = (int32_t)padded,
                         .out_channels = (int32_t)shape->out.channels,
                         .activation = step->op.activation};
    params.in = prepare_input(assembly, step, storage, padded);
    params.weights = pack_weights(assembly, step, storage, padded);
    params.bias = assembly_bias(assembly, step);
    add_ways(assembly, step, storage, &params);
}
