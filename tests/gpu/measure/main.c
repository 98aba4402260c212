/* gpu_measure: the timings behind scripts/gpu-check. BOARDEVAL_DEVICE chooses the GPU. */
#include "tests/gpu/measure/measurements.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: gpu_measure SECONDS (peaks | cublas | list-tiles | "
    "(tiles | tower) HEIGHT WIDTH CHANNELS BATCH... | network MODEL BACKEND BATCH... | "
    "experiment NAME MODEL BACKEND BATCH...)";

/* These keep a layer's rows within 32 bits. */
enum { MAX_BOARD_SIDE = 256, MAX_CHANNELS = 4096, MAX_BATCH = 4096 };

static bool parse_size(const char *text, int32_t most, int32_t *size, Error *error) {
    char *end = NULL;
    long number = strtol(text, &end, 10);
    if (*end != '\0' || number < 1 || number > most)
        return error_set(error, ERROR_BAD_VALUE, "expected a number from 1 to %d, not \"%s\"", most, text);
    *size = (int32_t)number;
    return true;
}

static bool parse_batches(int count, char **texts, BatchSizes *batches, Error *error) {
    if (count > MAX_BATCH_SIZES)
        return error_set(error, ERROR_BAD_VALUE, "name at most %d batch sizes", MAX_BATCH_SIZES);
    batches->count = count;
    for (int i = 0; i < count; i++) {
        int32_t size = 0;
        if (!parse_size(texts[i], MAX_BATCH, &size, error))
            return false;
        batches->sizes[i] = size;
    }
    return true;
}

typedef bool (*LayerMeasurement)(Meter *meter, LayerShape layer, const BatchSizes *batches, Error *error);

static bool run_layer(Meter *meter, LayerMeasurement measure, int count, char **arguments, Error *error) {
    LayerShape layer;
    BatchSizes batches;
    if (count < 4)
        return error_set(error, ERROR_BAD_VALUE, "%s", usage);
    if (!parse_size(arguments[0], MAX_BOARD_SIDE, &layer.height, error))
        return false;
    if (!parse_size(arguments[1], MAX_BOARD_SIDE, &layer.width, error))
        return false;
    if (!parse_size(arguments[2], MAX_CHANNELS, &layer.channels, error))
        return false;
    if (!parse_batches(count - 3, arguments + 3, &batches, error))
        return false;
    return measure(meter, layer, &batches, error);
}

static bool run_network(Meter *meter, Gpu *gpu, const char *experiment, int count, char **arguments,
                        Error *error) {
    BatchSizes batches;
    if (count < 3)
        return error_set(error, ERROR_BAD_VALUE, "%s", usage);
    if (!parse_batches(count - 2, arguments + 2, &batches, error))
        return false;
    return measure_network(meter, gpu, (NetworkWay){arguments[0], arguments[1], experiment}, &batches, error);
}

static bool run_command(Meter *meter, Gpu *gpu, const char *command, int count, char **arguments,
                        Error *error) {
    if (strcmp(command, "peaks") == 0)
        return measure_peaks(meter, error);
    if (strcmp(command, "cublas") == 0)
        return measure_cublas(meter, error);
    if (strcmp(command, "tiles") == 0)
        return run_layer(meter, measure_tiles, count, arguments, error);
    if (strcmp(command, "tower") == 0)
        return run_layer(meter, measure_tower, count, arguments, error);
    if (strcmp(command, "network") == 0)
        return run_network(meter, gpu, NULL, count, arguments, error);
    if (strcmp(command, "experiment") == 0 && count > 0)
        return run_network(meter, gpu, arguments[0], count - 1, arguments + 1, error);
    return error_set(error, ERROR_BAD_VALUE, "%s", usage);
}

static bool run_on(Gpu *gpu, int count, char **arguments, Error *error) {
    Context *context = gpu_acquire(gpu, error);
    if (!context)
        return false;
    Meter meter;
    bool ok = meter_open(&meter, context, strtod(arguments[1], NULL), error);
    if (ok)
        ok = run_command(&meter, gpu, arguments[2], count - 3, arguments + 3, error);
    meter_close(&meter);
    gpu_release(gpu);
    return ok;
}

static bool run(int count, char **arguments, Error *error) {
    if (count < 3)
        return error_set(error, ERROR_BAD_VALUE, "%s", usage);
    if (strcmp(arguments[2], "list-tiles") == 0) {
        print_tile_names();
        return true;
    }

    const char *device = getenv("BOARDEVAL_DEVICE");
    Gpu *gpu = gpu_create(&(GpuOptions){.device = device ? (int)strtol(device, NULL, 10) : 0});
    if (!gpu)
        return error_no_memory(error);
    bool ok = run_on(gpu, count, arguments, error);
    gpu_destroy(gpu);
    return ok;
}

int main(int count, char **arguments) {
    setlinebuf(stdout);
    Error error;
    if (run(count, arguments, &error))
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", error.message);
    return EXIT_FAILURE;
}
