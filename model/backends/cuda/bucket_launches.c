#include "model/backends/cuda/bucket_launches.h"

#include <string.h>

static_assert(KERNEL_COUNT + LIBRARY_COUNT <= KERNEL_REPORT_MAX_KERNELS, "a report holds every kernel");

LayerWay bucket_way(const Context *context, const Bucket *bucket, const Launch *launch) {
    const LayerTag *layer = &launch->layer;
    if (layer->shape < MAX_TUNED_SHAPES && bucket->is_tuned[layer->shape])
        return bucket->ways[layer->shape];
    if (bucket->positions >= layer->library_from)
        return (LayerWay){layer->usual_library, KERNEL_affine};
    int64_t rows = bucket->positions * layer->rows;
    return (LayerWay){NO_LIBRARY,
                      cuda_choose_conv(launch->storage, rows, layer->columns, context->multiprocessors)};
}

bool bucket_runs(const Context *context, const Bucket *bucket, const Launch *launch, uint64_t wanted) {
    if ((launch->needed_by & wanted) == 0)
        return false;
    if (launch->variant != bucket->experiments)
        return false;
    if (launch->kind == LAUNCH_KERNEL)
        return true;

    LayerWay way = bucket_way(context, bucket, launch);
    if (launch_serves_a_library(launch) && launch->kernel != way.kernel)
        return false;
    return launch->library == way.library;
}

static const char *name_of(const Context *context, const Bucket *bucket, const Launch *launch) {
    if (launch->kind == LAUNCH_LIBRARY)
        return library_name(launch->library);
    if (launch->kind == LAUNCH_CONV)
        return cuda_kernels[bucket_way(context, bucket, launch).kernel].name;
    Launch fitted = launch_fitted(launch, bucket->positions, context->multiprocessors);
    return cuda_kernels[fitted.kernel].name;
}

static void note_use(KernelReport *report, const char *name, int bucket) {
    int index = 0;
    while (index < report->kernel_count && strcmp(report->kernels[index].name, name) != 0)
        index++;
    if (index == report->kernel_count)
        report->kernels[report->kernel_count++].name = name;
    report->kernels[index].buckets |= 1U << bucket;
}

void bucket_report(const Context *context, const Bucket *bucket, const Program *program,
                   KernelReport *report) {
    int index = report->bucket_count;
    report->batches[index] = bucket->positions;
    report->bucket_count++;
    for (int i = 0; i < program->launch_count; i++)
        if (bucket_runs(context, bucket, &program->launches[i], ALL_RESULTS))
            note_use(report, name_of(context, bucket, &program->launches[i]), index);

    if (bucket->experiments)
        report->is_standard = false;
    for (int shape = 0; shape < MAX_TUNED_SHAPES; shape++)
        if (bucket->is_tuned[shape])
            report->is_standard = false;
}
