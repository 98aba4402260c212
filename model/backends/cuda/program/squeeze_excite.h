/* A squeeze-excite block among a plan's steps. */
#pragma once

#include "model/backends/cuda/program/assembly.h"

/* The mean's input, the residual and the output lie as [cells][channels]. */
typedef struct {
    const Assembly *assembly;
    const Step *mean, *squeeze, *excite, *gate, *apply; /* the gate may be NULL */
    const Operand *shift, *residual;                    /* or NULL */
    int64_t cells, channels, scale_start;
} SqueezeExcite;

/* Whether the steps from `first` on are one, whose inner results nothing else reads. */
bool squeeze_excite_match(const Assembly *assembly, int first, SqueezeExcite *block);
