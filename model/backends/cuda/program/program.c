#include "model/backends/cuda/program/program.h"

#include "model/backends/cuda/program/assembly.h"

#include <stdlib.h>

/* A layer may be a padding, our product, and for each library two products with their epilogues. */
enum { MAX_LAUNCHES_PER_STEP = 2 + 4 * LIBRARY_COUNT };

static bool assemble(Assembly *assembly, Error *error) {
    Program *program = assembly->program;
    program->constant_bytes = 0;
    program->working_bytes = 0;
    program->launch_count = 0;
    assembly->flags = assembly_reserve(assembly, sizeof(RedoFlag));
    assembly->seeds = assembly_reserve(assembly, sizeof(uint64_t));
    assembly->padded = assembly_reserve(assembly, program->padded_bytes);
    assembly->product = assembly_reserve(assembly, program->product_bytes);
    assembly->arena = assembly_reserve(assembly, program->arena_bytes);

    if (!assemble_variants(assembly, error))
        return false;
    if (!assembly->image) { /* these were still of size 0 above */
        assembly_reserve(assembly, program->padded_bytes);
        assembly_reserve(assembly, program->product_bytes);
        assembly_reserve(assembly, program->arena_bytes);
    }
    return true;
}

bool program_place(Program *program, uint64_t constants, uint64_t working, char *image, Error *error) {
    const Plan *plan = program->options.plan;
    size_t buffers = (size_t)plan->buffer_count + 1;
    size_t most_constants =
        most_variants(&program->options) * (size_t)plan->step_count * OPERATION_MAX_OPERANDS +
        (size_t)plan->graph->results.count;
    Assembly assembly = {.program = program,
                         .constants = constants,
                         .working = working,
                         .storages = calloc(buffers, sizeof(Storage)),
                         .uses = calloc(buffers, sizeof(unsigned)),
                         .readers = calloc(buffers, sizeof(int)),
                         .moved = calloc(buffers, sizeof(uint64_t)),
                         .known = calloc(most_constants + 1, sizeof(KnownConstant))};
    assembly.image = image;
    bool ok = assembly.storages && assembly.uses && assembly.readers && assembly.moved && assembly.known;
    if (ok)
        ok = assemble(&assembly, error);
    else
        (void)error_no_memory(error);

    free(assembly.storages);
    free(assembly.readers);
    free(assembly.moved);
    free(assembly.known);
    free(assembly.uses);
    return ok;
}

Program *program_create(const ProgramOptions *options, Error *error) {
    const Plan *plan = options->plan;
    size_t most_launches = most_variants(options) * ((size_t)plan->step_count * MAX_LAUNCHES_PER_STEP +
                                                     (size_t)plan->graph->results.count);
    Program *program = calloc(1, sizeof *program);
    Launch *launches = calloc(most_launches + 1, sizeof *launches);
    if (!program || !launches) {
        free(program);
        free(launches);
        (void)error_no_memory(error);
        return NULL;
    }

    program->options = *options;
    program->launches = launches;
    if (program_place(program, 0, 0, NULL, error))
        return program;
    program_destroy(program);
    return NULL;
}

void program_destroy(Program *program) {
    if (!program)
        return;
    free(program->launches);
    free(program);
}
