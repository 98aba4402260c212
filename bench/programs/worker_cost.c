/* What the worker's thread spends of its own on a chess position that goes to a GPU.
 *
 * Usage: worker_cost MODEL callers|worker SECONDS
 *
 * The second argument says whose thread packs the planes. The backend does all that the GPU's does on
 * the host, and computes nothing. It reads its answers from memory that is in no cache, as a GPU's are.
 * Prints the seconds for each position. */
#include "base/clock.h"
#include "base/random.h"
#include "evaluator/evaluator.h"
#include "games/line.h"
#include "model/backends/cuda/program/staging.h"
#include "model/load/loader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCH = 256, COLD_BYTES = 256 << 20, CACHE_BYTES = 64 << 20, LONGEST_GAME = 80, MOST_MOVES = 512 };

typedef struct {
    BackendSetup setup;
    uint32_t *upload;
    char *downloads;
    size_t download_offset;
    /* The worker's own clock and count, at its first batch and at its latest. */
    int64_t first_ns, latest_ns, positions_between, latest_count;
} HostSide;

static int64_t thread_time_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static void submit(void *state, const Batch *batch) {
    HostSide *host = state;
    host->latest_ns = thread_time_ns();
    if (host->first_ns == 0)
        host->first_ns = host->latest_ns;
    host->positions_between += host->latest_count;
    host->latest_count = batch->count;

    staging_write_upload(&host->setup, batch, host->upload);
    uint64_t wanted = batch->slots[0].wanted;
    size_t bytes = (size_t)(batch->count * staging_download_bytes(host->setup.graph, wanted));
    if (host->download_offset + bytes > COLD_BYTES)
        host->download_offset = 0;
    staging_read_download(&host->setup, batch, wanted,
                          (const uint32_t *)(host->downloads + host->download_offset));
    host->download_offset += bytes;
}

static bool finish(void *state, Error *error) {
    (void)state;
    (void)error;
    return true;
}

static const Backend host_side_only = {.name = "host side", .submit = submit, .wait = finish};

static void require(bool ok, const Error *error) {
    if (ok)
        return;
    fprintf(stderr, "%s\n", error->message);
    exit(1);
}

/* Adds the positions of random games. */
static void fill_job(Job *job, Line *line, uint64_t *random_state) {
    const Rules *rules = line->game->rules;
    Error error;
    int plies = LONGEST_GAME;
    while (job->query_count < BATCH) {
        if (plies == LONGEST_GAME) {
            require(line_start(line, NULL, "", &error), &error);
            plies = 0;
        }
        Move moves[MOST_MOVES];
        int count = rules->legal_moves(line->last, moves);
        if (count == 0) {
            plies = LONGEST_GAME;
            continue;
        }
        /* The first few positions would be in the cache. */
        if (plies > 4) {
            Query query = {.state = line->last, .allowed = {moves, count}};
            require(job_add(job, &query, &error), &error);
        }
        require(line_play(line, moves[random_bits(random_state) % (uint64_t)count], &error), &error);
        plies++;
    }
}

static Model *load(const char *path) {
    ModelOptions options = {
        .backend = &backend_cpu, .pool = pool_create(1), .isa = isa_available(0), .max_batch = 1};
    Error error;
    Model *model = model_load(path, &options, sources_create(), &error);
    require(model != NULL, &error);
    require(model->board && model->board->game->max_moves <= MOST_MOVES,
            &(Error){.message = "it plays no chess"});
    return model;
}

int main(int count, char **arguments) {
    if (count != 4) {
        fprintf(stderr, "usage: worker_cost MODEL callers|worker SECONDS\n");
        return 2;
    }
    Model *model = load(arguments[1]);
    const Roles *roles = &model->roles;
    static HostSide host;
    host.setup = (BackendSetup){.graph = model->graph,
                                .policy = {.result = roles->policy.result,
                                           .branch_count = roles->policy.branches.count,
                                           .branch_sizes = roles->policy.branches.sizes}};
    host.upload = malloc((size_t)(BATCH * staging_upload_bytes(&host.setup)));
    host.downloads = malloc(COLD_BYTES);
    require(host.upload && host.downloads, &(Error){.message = "out of memory"});
    explicit_bzero(host.downloads, COLD_BYTES); /* so that its pages exist */
    model->engine = (Engine){.backend = &host_side_only, .state = &host, .memory.max_batch = BATCH};

    Evaluator *evaluator = evaluator_create(&(EvaluatorOptions){
        .max_batch = BATCH, .max_queue = BATCH, .cache_bytes = CACHE_BYTES, .long_batch_ns = NS_PER_SECOND});
    Job *job = job_create(model, roles_head_results(roles));
    require(evaluator && job, &(Error){.message = "out of memory"});
    Line line = {.game = model->board->game};
    uint64_t random_state = 1;
    int64_t end_ns = clock_now_ns() + (int64_t)(strtod(arguments[3], NULL) * NS_PER_SECOND);
    while (clock_now_ns() < end_ns || host.positions_between == 0) {
        job_reset(job);
        job->is_for_gpu = strcmp(arguments[2], "callers") == 0;
        fill_job(job, &line, &random_state);
        Error error;
        require(evaluator_run(evaluator, job, (JobOptions){0}, &error), &error);
    }
    printf("%g\n", (double)(host.latest_ns - host.first_ns) / NS_PER_SECOND / (double)host.positions_between);
    return 0;
}
