/* The state of one assembly of a program, and what each kind of step needs of it. */
#pragma once

#include "model/backends/cuda/program/launch.h"
#include "model/backends/cuda/rewrite/rewrite.h"

/* One array of the graph may stand on the device in several. */
typedef enum {
    FORM_PLAIN,
    FORM_BIAS,
    FORM_TAPS_F32,
    FORM_TAPS_F16,
    FORM_TRANSPOSED,
    FORM_TOWER_CONSTANTS,
    FORM_TOWER_WEIGHTS
} ConstantForm;

typedef struct {
    const void *source;
    ConstantForm form;
    uint64_t address;
} KnownConstant;

typedef struct {
    Program *program;
    const Rewrite *rewrite; /* the current variant's */
    const Plan *plan;       /* likewise */
    uint64_t constants, working;
    char *image; /* NULL while it only measures */
    uint64_t arena, flags, seeds, padded, product;
    Storage *storages; /* for each buffer */
    unsigned *uses;    /* likewise, for storages.c */
    int *readers;      /* likewise; a result counts as one */
    uint64_t *moved;   /* likewise, its address if it is not in the arena, or 0 */
    KnownConstant *known;
    int known_count;
    const Launch *shapes[MAX_TUNED_SHAPES]; /* a layer of each */
    int shape_count;
    ExperimentSet variant; /* the one that is being assembled */
    ExperimentSet matched; /* those of it that have taken some step */
    int step;
    uint64_t needed_by;
} Assembly;

/* Working memory, of `bytes` for each position. */
uint64_t assembly_reserve(Assembly *assembly, int64_t bytes);

/* Takes a buffer out of the arena in this variant, to memory that no step from the current one on
 * shares with it. It must be no result, and no launch may have named it yet. */
void assembly_move_buffer(Assembly *assembly, int buffer);

/* Room for a constant. `*fill` is where to write it, or NULL if there is no need. A NULL source
 * is never shared. */
uint64_t assembly_constant(Assembly *assembly, const void *source, ConstantForm form, int64_t bytes,
                           void **fill);
uint64_t assembly_table(Assembly *assembly, const void *table, int64_t bytes);

/* Zeros if the layer has none. */
uint64_t assembly_bias(Assembly *assembly, const Step *layer);

DeviceTensor assembly_tensor(Assembly *assembly, const Operand *operand);

static inline bool operand_is_present(const Operand *operand) {
    return operand->buffer != NO_BUFFER || operand->view.data;
}

/* Its data is only a mark that it is present. */
View operand_view(const Operand *operand);

/* For views of one shape, in the first one's memory order. */
Axes axes_of(const View *views, int count);

/* What a reduction runs over for one result, with the input's strides for tensors 0 and 1. */
Axes reduced_axes(const View *out, const View *in);

/* Appends a launch for the current step, with at least that many threads for each position. */
Launch *assembly_launch(Assembly *assembly, KernelId kernel, int64_t threads);

/* `views` parallels `tensors`. */
Launch *assembly_elementwise(Assembly *assembly, KernelId kernel, const DeviceTensor *tensors,
                             const View *views, int count);

DeviceWindowAxis device_window_axis(const WindowAxis *axis, int64_t in, int64_t out);

/* In variants.c: the launches of every variant. */
bool assemble_variants(Assembly *assembly, Error *error);
size_t most_variants(const ProgramOptions *options);

/* In storages.c: fills `storages` and `readers` for the current variant. */
void choose_storages(Assembly *assembly);

/* In transfers.c. The inputs and the policy's layout are the same in every variant. */
void assemble_transfers(Assembly *assembly);
void assemble_results(Assembly *assembly);

/* In fused.c. */
void assemble_fused(Assembly *assembly, const Fused *fused);

/* In strided.c: every step that is not a layer without groups. */
void assemble_strided(Assembly *assembly, const Step *step);

/* In layer.c. */
void assemble_layer(Assembly *assembly, const Step *step);
Storage layer_storage(const ProgramOptions *options, const Step *step);

/* In squeeze_excite.c. Returns how many steps from the current one it took, which is 0 if they
 * are no such block. */
int assemble_squeeze_excite(Assembly *assembly);

/* In tower_launch.c, likewise. */
int assemble_tower(Assembly *assembly);
