#include "server/routes/scrape.h"

#include "base/clock.h"
#include "base/integers.h"
#include "evaluator/placement.h"
#include "server/routes/health.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef enum {
    MODEL_INFO,
    MODEL_FALLBACKS,
    MODEL_REDONE,
    MODEL_RECHECKED,
    MODEL_MISMATCHED,
    MODEL_DEVICE_BYTES,
    MODEL_FIGURE_COUNT
} ModelFigure;

static const struct {
    const char *name, *type, *help;
} model_figures[MODEL_FIGURE_COUNT] = {
    {"model_info", "gauge", "Always 1, with the version and the backend that serve."},
    {"fallbacks_total", "counter", "Times that this version left the GPU, or could not start on it."},
    {"redone_positions_total", "counter", "Positions of this version that the GPU handed back to the CPU."},
    {"rechecked_positions_total", "counter",
     "Live positions of this version that the CPU computed too, to check the GPU."},
    {"mismatched_positions_total", "counter", "Rechecked positions on which the GPU was wrong."},
    {"device_memory_bytes", "gauge", "What the model holds of the GPU."},
};

typedef struct {
    TextBuffer *out;
    ModelFigure figure;
} Visit;

static void write_model_figure(void *context, const char *name, const Model *model, const char *failure) {
    (void)failure;
    const Visit *visit = context;
    if (!model)
        return;
    PlacementReport placement;
    placement_report(model, &placement);
    int64_t engine_bytes = placement.memory.weight_bytes + placement.memory.working_bytes;
    int64_t values[MODEL_FIGURE_COUNT] = {
        [MODEL_INFO] = 1,
        [MODEL_FALLBACKS] = placement.fallbacks,
        [MODEL_REDONE] = placement.redone_positions,
        [MODEL_RECHECKED] = placement.rechecked_positions,
        [MODEL_MISMATCHED] = placement.mismatched_positions,
        [MODEL_DEVICE_BYTES] = placement.on_gpu ? engine_bytes : 0,
    };
    const char *labels[] = {"model",     name,
                            "version",   model->version,
                            "backend",   placement.backend,
                            "precision", placement.precision,
                            NULL};
    if (visit->figure != MODEL_INFO)
        labels[2] = NULL;
    metrics_write_sample(visit->out, model_figures[visit->figure].name, labels,
                         (double)values[visit->figure]);
}

static int64_t resident_bytes(void) {
    char text[100] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file)
        return 0;
    const char *line = fgets(text, sizeof text, file);
    fclose(file);

    const char *second = line ? strchr(line, ' ') : NULL;
    return second ? strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE) : 0;
}

Handled scrape_answer(Service *service, Exchange *exchange) {
    TextBuffer *out = &exchange->reply;
    metrics_write(service->metrics, out);
    for (ModelFigure figure = 0; figure < MODEL_FIGURE_COUNT; figure++) {
        metrics_write_heading(out, model_figures[figure].name, model_figures[figure].type,
                              model_figures[figure].help);
        registry_each(service->registry, write_model_figure, &(Visit){out, figure});
    }
    EvaluatorCounts counts = evaluator_counts(service->evaluator);
    SearchCounts search = search_threads_counts(service->search_threads);
    HttpCounts http = exchange_server_counts(exchange);
    bool is_degraded = strcmp(health_status(service), "degraded") == 0;
    const struct {
        const char *name, *help;
        int64_t value;
    } gauges[] = {
        {"degraded", "1 while a GPU is there, or expected, and a model is not on it.", is_degraded ? 1 : 0},
        {"queued_positions", "Positions that wait for a batch.", counts.queued},
        {"cache_bytes", "What the cache holds.", (int64_t)counts.cache_bytes},
        {"pending_bytes", "What unfinished requests hold.", http.pending_bytes},
        {"active_searches", "Positions of the requests to search that are under way.", search.searches},
        {"search_tree_bytes", "What their trees hold.", search.tree_bytes},
        {"connections", "Open connections.", http.connections},
        {"resident_memory_bytes", "The process's memory.", resident_bytes()},
    };
    for (int i = 0; i < COUNT_OF(gauges); i++) {
        metrics_write_heading(out, gauges[i].name, "gauge", gauges[i].help);
        metrics_write_sample(out, gauges[i].name, (const char *[]){NULL}, (double)gauges[i].value);
    }
    metrics_write_heading(out, "worker_busy_seconds_total", "counter",
                          "Time during which a batch was under way.");
    metrics_write_sample(out, "worker_busy_seconds_total", (const char *[]){NULL},
                         (double)counts.busy_ns / NS_PER_SECOND);
    exchange->status = 200;
    exchange->content_type = "text/plain; version=0.0.4; charset=utf-8";
    return EXCHANGE_ANSWERED;
}
