#include "tests/gpu/device_numbers.h"

#include "base/random.h"
#include "kernels/half.h"

enum { MAX_FLAGS = 32 };

static uint64_t seed = 1;

Numbers numbers(int64_t count, Storage storage, float scale) {
    float *host = calloc((size_t)count, sizeof(float));
    uint16_t *halves = calloc((size_t)count, sizeof(uint16_t));
    for (int64_t i = 0; i < count; i++) {
        halves[i] = half_from_float(scale * (2 * random_unit(&seed) - 1));
        host[i] = half_to_float(halves[i]);
    }
    uint64_t address = upload(storage == STORAGE_F16 ? (void *)halves : host, count * storage_bytes(storage));
    free(halves);
    return (Numbers){host, {address, 0, storage}};
}

Numbers numbers_for(int positions, int64_t count, Storage storage, float scale) {
    Numbers all = numbers(positions * count, storage, scale);
    all.device.position_stride = (int32_t)count;
    return all;
}

void set_number(const Numbers *all, int64_t index, float value) {
    all->host[index] = value;
    uint16_t half = half_from_float(value);
    int64_t bytes = storage_bytes(all->device.storage);
    overwrite(all->device.data + (uint64_t)(index * bytes),
              all->device.storage == STORAGE_F16 ? (void *)&half : &value, bytes);
}

float *download_numbers(const DeviceTensor *tensor, int64_t count) {
    float *floats = calloc((size_t)count, sizeof(float));
    if (tensor->storage == STORAGE_F32) {
        download(floats, tensor->data, count * (int64_t)sizeof(float));
        return floats;
    }
    uint16_t *halves = calloc((size_t)count, sizeof(uint16_t));
    download(halves, tensor->data, count * (int64_t)sizeof(uint16_t));
    for (int64_t i = 0; i < count; i++)
        floats[i] = half_to_float(halves[i]);
    free(halves);
    return floats;
}

uint64_t upload_clear_flags(int positions) {
    cr_assert(positions <= MAX_FLAGS);
    return upload((RedoFlag[MAX_FLAGS]){0}, positions * (int64_t)sizeof(RedoFlag));
}

unsigned download_flags(uint64_t flags, int positions) {
    RedoFlag each[MAX_FLAGS];
    download(each, flags, positions * (int64_t)sizeof(RedoFlag));
    unsigned bits = 0;
    for (int i = 0; i < positions; i++)
        if (each[i])
            bits |= 1U << i;
    return bits;
}
