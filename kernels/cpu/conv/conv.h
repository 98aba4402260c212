/* Convolutions on dense channels-last images, with bias, residual and activation fused.
 * A dense layer is the convolution of 1x1 images.
 *
 * A Conv owns no memory. The caller asks for its sizes, has it pack the weights, and lends it
 * scratch, so that all of a model's weights can lie in one block of huge pages. */
#pragma once

#include "kernels/conv_shape.h"
#include "kernels/cpu/conv/winograd_tiling.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/pool.h"

typedef struct ConvMethod ConvMethod;

enum { WINOGRAD_INT16_MAX_CHANNELS = 2048 };

typedef struct {
    const ConvMethod *method;
    const Isa *isa; /* unused by conv_blas */
    ConvShape shape;
    Activation activation;
    int max_tile;                  /* for conv_winograd; smaller tiles are slower and more exact */
    const WeightCost *weight_cost; /* for conv_winograd, until it is packed */

    /* Set by conv_pack. */
    const float *weights, *bias;
    WinogradSchedules schedules;
} Conv;

/* Lets a layer leave its output in the worker's scratch, in the form in which the next layer reads it. The
 * caller keeps one for a run of layers, and sets the first three fields. */
typedef struct {
    int64_t scratch_floats; /* the most that any of the layers asked for */
    const Conv *next;       /* reads this layer's output before anything else runs; or NULL */
    bool is_only_reader;    /* if so, the output itself may be left unwritten */

    const Conv *relayed_to; /* whose input lies ready, or NULL */
    bool is_at_back;        /* of the scratch. Layers take the two ends in turn */
} Relay;

/* One run, from inside a task of `pool`. The output overlaps neither input nor residual, unless the method
 * `adds_in_place` and it is the residual. */
typedef struct {
    const float *in;
    const float *residual; /* shaped like the output, or NULL */
    float *out;
    int64_t images;
    Pool *pool;
    int worker;
    float *scratch; /* worker w has `scratch + w * scratch_stride` */
    int64_t scratch_stride;
    int64_t team; /* the threads expected. The last digits may depend on it, but not on those that come */
    Relay *relay; /* or NULL */
} ConvCall;

/* What a method passes to its helpers. */
typedef struct {
    const Conv *conv;
    const ConvCall *call;
} ConvJob;

struct ConvMethod {
    const char *name;
    Products products;
    bool is_winograd;
    bool adds_in_place;
    int64_t (*weight_floats)(const Conv *conv);
    /* From [O][C / groups][KH][KW] into zeroed memory. */
    void (*pack)(const Conv *conv, const float *weights, float *packed);
    /* For each worker, in calls of up to `images`. */
    int64_t (*scratch_floats)(const Conv *conv, int64_t images);
    void (*run)(const Conv *conv, const ConvCall *call);
};

extern const ConvMethod conv_blas;      /* any shape, after blas_load has succeeded */
extern const ConvMethod conv_gemm;      /* any shape */
extern const ConvMethod conv_depthwise; /* where conv_is_depthwise */
extern const ConvMethod conv_narrow;    /* where conv_is_pointwise, with one group */
extern const ConvMethod conv_winograd;  /* where conv_is_3x3 */
extern const ConvMethod conv_planar;    /* where conv_planar_takes; its input alone is channels-first */

/* These take the same shapes, with one group and a depth that int16_matrix.h allows. */
extern const ConvMethod conv_gemm_int16, conv_winograd_int16;
/* Where conv_amx_takes, on an instruction set with AMX. */
extern const ConvMethod conv_amx_bf16, conv_amx_bf16x3;

bool conv_planar_takes(const ConvShape *shape);
bool conv_amx_takes(const ConvShape *shape);

/* The fastest of our own methods, with those products where they gain, and otherwise in FP32. A
 * `max_tile` of 0 rules out Winograd. */
const ConvMethod *conv_choose_method(const Isa *isa, const ConvShape *shape, int max_tile, Products products);

/* The rows that one image gives the matrix product, which shares each weight among them. */
int64_t conv_rows_per_image(const Conv *conv);

/* `packed` is conv_packed_floats of zeros, and must outlive the Conv. `bias` may be NULL. */
int64_t conv_packed_floats(const Conv *conv);
void conv_pack(Conv *conv, const float *weights, const float *bias, float *packed);

/* `scratch_floats`, for the methods that need none. */
int64_t conv_no_scratch(const Conv *conv, int64_t images);

/* The epilogue for the output that starts `offset` floats into the call's, at `channel`. */
Epilogue conv_epilogue(const Conv *conv, const ConvCall *call, int64_t offset, int64_t channel);
