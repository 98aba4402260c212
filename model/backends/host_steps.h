/* Runs a plan's steps, other than its layers, on the CPU. */
#pragma once

#include "model/backends/backend.h"

enum { HOST_MAX_GROUP = 96 };

/* Some positions of a batch, on their way through the plan together. */
typedef struct {
    const Plan *plan;
    const Isa *isa; /* NULL keeps to the plain kernels */
    char *arena;
    Slot *slots;
    int64_t count;
} HostGroup;

/* The operand's first element for one position. NULL if it is absent. */
void *host_address(const HostGroup *group, const Operand *operand, int64_t position);

/* Whether the first step is a copy, such as a transpose, that can read an input where it arrives. */
bool host_reads_records(const Plan *plan);

void host_load_inputs(const HostGroup *group, bool with_first_step);
void host_run_step(const HostGroup *group, const Step *step);
/* `wanted` is all that any of the positions wants. */
void host_store_results(const HostGroup *group, uint64_t wanted);
