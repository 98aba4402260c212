/* The cpu and blas backends, which differ only in their kernels.
 *
 * A batch is cut into groups of positions, and each thread takes a group through the whole plan in
 * an arena of its own, so that a layer's output is still in cache for the next. Threads without a
 * group help with the layers of those that have one. Nothing is allocated after `create`. */
#include "base/clock.h"
#include "base/integers.h"
#include "kernels/cpu/conv/blas.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/pages.h"
#include "model/backends/cpu/host_arena.h"
#include "model/backends/cpu/host_groups.h"
#include "model/backends/cpu/host_methods.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Plan plan;      /* the model's, but with buffers of its own */
    const Isa *isa; /* NULL for blas */
    Pool *pool;
    Conv *convs;    /* parallel to the steps */
    int *packed_by; /* for each layer, the step that packs its weights: itself, or an earlier twin */
    InputRoute route;
    GroupSizes group_sizes;
    WeightCost weight_cost;
    Pages weights, working;
    int64_t scratch_floats, worker_floats; /* each worker has its scratch, then its arena */

    const Batch *batch;
    int64_t groups;
} Host;

static void destroy(void *state) {
    Host *host = state;
    if (!host)
        return;
    pages_free(&host->weights);
    pages_free(&host->working);
    free(host->plan.buffers);
    free(host->convs);
    free(host->packed_by);
    free(host);
}

static bool have_same_constants(const Step *a, const Step *b) {
    if (a->in[AFFINE_SCALE].view.data != b->in[AFFINE_SCALE].view.data ||
        memcmp(&a->conv, &b->conv, sizeof a->conv) != 0)
        return false;
    const void *a_bias = a->in[AFFINE_SHIFT].view.data;
    const void *b_bias = b->in[AFFINE_SHIFT].view.data;
    if (!a_bias || !b_bias)
        return a_bias == b_bias;
    return memcmp(a_bias, b_bias, (size_t)a->conv.out.channels * sizeof(float)) == 0;
}

/* An unrolled loop has the same layer at every step, and one packed copy serves them all. */
static int find_packer(const Host *host, int index) {
    enum { STEPS_SEARCHED = 1024 };
    const Step *steps = host->plan.steps;
    for (int i = index - 1; i >= 0 && i >= index - STEPS_SEARCHED; i--)
        if (host->convs[i].method == host->convs[index].method &&
            have_same_constants(&steps[i], &steps[index]))
            return host->packed_by[i];
    return index;
}

/* Finds the layers that share weights and what loading them costs. Returns the floats that they take. */
static int64_t count_weights(Host *host) {
    const Plan *plan = &host->plan;
    int64_t winograd_bytes = 0;
    int64_t other_bytes = 0;
    int64_t floats = 0;
    for (int i = 0; i < plan->step_count; i++) {
        if (!plan->steps[i].is_layer)
            continue;
        Conv *conv = &host->convs[i];
        conv->weight_cost = &host->weight_cost;
        host->packed_by[i] = find_packer(host, i);
        if (host->packed_by[i] != i)
            continue;

        floats += conv_packed_floats(conv);
        int64_t bytes = conv_weight_count(&conv->shape) * products_weight_bytes(conv->method->products);
        if (conv->method->is_winograd)
            winograd_bytes += bytes;
        else
            other_bytes += bytes;
    }

    host->weight_cost = weight_cost_of(host->isa ? host->isa : isa_available(0), winograd_bytes, other_bytes);
    return floats;
}

static bool pack_weights(Host *host, int64_t floats) {
    if (!pages_allocate(&host->weights, floats))
        return false;

    const Plan *plan = &host->plan;
    float *packed = host->weights.data;
    for (int i = 0; i < plan->step_count; i++) {
        const Step *step = &plan->steps[i];
        Conv *conv = &host->convs[i];
        if (!step->is_layer)
            continue;
        if (host->packed_by[i] == i) {
            conv_pack(conv, step->in[AFFINE_SCALE].view.data, step->in[AFFINE_SHIFT].view.data, packed);
            packed += conv_packed_floats(conv);
        } else {
            *conv = host->convs[host->packed_by[i]];
            conv->activation = step->op.activation;
        }
    }
    return true;
}

static bool allocate_working_memory(Host *host) {
    enum { PAGE_FLOATS = 1024 };
    const Plan *plan = &host->plan;
    int64_t positions = host->group_sizes.most;
    int64_t scratch_floats = 0;
    for (int i = 0; i < plan->step_count; i++) {
        if (!plan->steps[i].is_layer)
            continue;
        const Conv *conv = &host->convs[i];
        int64_t needed = conv->method->scratch_floats(conv, positions * plan->steps[i].images);
        scratch_floats = max_i64(scratch_floats, needed);
    }
    int64_t arena_floats = positions * plan->arena_bytes / (int64_t)sizeof(float);

    host->scratch_floats = round_up(scratch_floats, PAGE_FLOATS);
    host->worker_floats = host->scratch_floats + round_up(arena_floats, PAGE_FLOATS);
    return pages_allocate(&host->working, host->worker_floats * pool_threads(host->pool));
}

/* Returns false without memory. */
static bool prepare(Host *host, const BackendSetup *setup, const Isa *isa) {
    host->isa = isa;
    host->pool = setup->pool;
    host->route = host_input_route(isa, setup->plan);
    host->convs = calloc((size_t)setup->plan->step_count + 1, sizeof(Conv));
    host->packed_by = calloc((size_t)setup->plan->step_count + 1, sizeof(int));
    if (!host->convs || !host->packed_by)
        return false;

    host_choose_methods(setup, isa, host->route, host->convs);
    if (!host_arena_lay_out(setup->plan, host->convs, &host->plan, &(Error){0}))
        return false;
    int64_t weight_floats = count_weights(host);
    if (!pack_weights(host, weight_floats))
        return false;
    host->group_sizes = group_sizes_of(&host->plan, host->convs, &host->weight_cost, setup->max_batch);
    return allocate_working_memory(host);
}

static void *create(const BackendSetup *setup, const Isa *isa, BackendMemory *memory, Error *error) {
    Host *host = calloc(1, sizeof *host);
    if (!host) {
        (void)error_no_memory(error);
        return NULL;
    }
    if (!prepare(host, setup, isa)) {
        destroy(host);
        (void)error_no_memory(error);
        return NULL;
    }

    memory->weight_bytes = host->weights.bytes;
    memory->working_bytes = host->working.bytes;
    return host;
}

/* Says whether the next step is a layer that reads this one's output, and whether it alone does. */
static void name_next_reader(const Host *host, int index, Relay *relay) {
    const Step *step = &host->plan.steps[index];
    const Step *next = step + 1;
    int out = step->out.buffer;
    relay->next = NULL;
    if (index + 1 == host->plan.step_count || !next->is_layer || next->in[AFFINE_X].buffer != out ||
        next->images != step->images)
        return;
    relay->next = &host->convs[index + 1];
    relay->is_only_reader =
        host->plan.buffers[out].last_step == index + 1 && next->in[AFFINE_RESIDUAL].buffer != out;
}

static void run_layer(const Host *host, const HostGroup *group, int index, int worker, Relay *relay) {
    name_next_reader(host, index, relay);
    const Step *step = &host->plan.steps[index];
    const Conv *conv = &host->convs[index];
    bool in_records = conv->method == &conv_planar;
    int64_t at_once = in_records ? 1 : group->count;
    for (int64_t first = 0; first < group->count; first += at_once) {
        ConvCall call = {
            .in = in_records ? host_first_operand(group, first)
                             : host_address(group, &step->in[AFFINE_X], first),
            .residual = host_address(group, &step->in[AFFINE_RESIDUAL], first),
            .out = host_address(group, &step->out, first),
            .images = at_once * step->images,
            .pool = host->pool,
            .worker = worker,
            .scratch = host->working.data,
            .scratch_stride = host->worker_floats,
            .team = max_i64(1, pool_threads(host->pool) / host->groups),
            .relay = relay,
        };
        conv->method->run(conv, &call);
    }
}

static int64_t profile_start(const Batch *batch) {
    return batch->step_ns ? clock_now_ns() : 0;
}

static void profile_step(const Batch *batch, int index, int64_t start_ns) {
    if (batch->step_ns)
        __atomic_fetch_add(&batch->step_ns[index], clock_now_ns() - start_ns, __ATOMIC_RELAXED);
}

static void run_group(void *context, int64_t index, int64_t end, int worker) {
    const Host *host = context;
    const Batch *batch = host->batch;
    int64_t first = batch->count * index / host->groups;
    HostGroup group = {
        .plan = &host->plan,
        .isa = host->isa,
        .arena = (char *)(host->working.data + worker * host->worker_floats + host->scratch_floats),
        .slots = batch->slots + first,
        .count = batch->count * end / host->groups - first,
    };
    uint64_t wanted = 0;
    for (int64_t i = 0; i < group.count; i++)
        wanted |= group.slots[i].wanted;

    int64_t start = profile_start(batch);
    host_load_inputs(&group, host->route);
    bool loading_ran_first_step = host->route != INPUTS_COPIED;
    if (loading_ran_first_step)
        profile_step(batch, 0, start);

    Relay relay = {.scratch_floats = host->scratch_floats};
    for (int i = loading_ran_first_step ? 1 : 0; i < host->plan.step_count; i++) {
        const Step *step = &host->plan.steps[i];
        if (!(step->needed_by & wanted))
            continue;
        start = profile_start(batch);
        if (step->is_layer)
            run_layer(host, &group, i, worker, &relay);
        else
            host_run_step(&group, step);
        profile_step(batch, i, start);
    }
    host_store_results(&group, wanted);
}

static void submit(void *state, const Batch *batch) {
    Host *host = state;
    host->groups = groups_for_batch(&host->group_sizes, batch->count, pool_threads(host->pool));
    host->batch = batch;
    pool_run(host->pool, host->groups, run_group, host);
}

static bool wait(void *state, Error *error) {
    (void)state;
    (void)error;
    return true;
}

static bool cpu_supports(Error *why_not) {
    (void)why_not;
    return true;
}

static void *cpu_create(const BackendSetup *setup, BackendMemory *memory, Error *error) {
    return create(setup, setup->isa, memory, error);
}

static bool blas_supports(Error *why_not) {
    const char *failure = blas_load();
    if (failure)
        return error_set(why_not, ERROR_BACKEND, "OpenBLAS cannot be used: %s", failure);
    return true;
}

static void *blas_create(const BackendSetup *setup, BackendMemory *memory, Error *error) {
    return create(setup, NULL, memory, error);
}

const Backend backend_cpu = {.name = "cpu",
                             .supports = cpu_supports,
                             .create = cpu_create,
                             .submit = submit,
                             .wait = wait,
                             .destroy = destroy};

const Backend backend_blas = {.name = "blas",
                              .supports = blas_supports,
                              .create = blas_create,
                              .submit = submit,
                              .wait = wait,
                              .destroy = destroy};
