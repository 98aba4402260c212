/* The batch sizes that get a CUDA graph of their own. A batch runs in the smallest that holds it. */
#pragma once

#include "base/integers.h"

#include <stdbool.h>

enum { MAX_BUCKET_POSITIONS = 4096, MAX_BUCKETS = 24 };

/* 1, 2, 4, 8, 16, 24, 32, 48, 64, 96 and so on, up to the capacity, after which comes 0. Small batches
 * leave the GPU idle whatever their size, and the larger ones are padded by less than half. */
static inline int64_t bucket_after(int64_t positions, int64_t capacity) {
    if (positions >= capacity)
        return 0;
    if (positions < 16)
        return min_i64(2 * positions, capacity);
    bool is_power_of_two = (positions & (positions - 1)) == 0;
    return min_i64(is_power_of_two ? positions * 3 / 2 : positions * 4 / 3, capacity);
}
