/* What tells positions apart: a keyed 128-bit hash of the model's version and all that the backend is
 * given. The secret is drawn at start, so a client cannot craft two positions that collide. */
#pragma once

#include "model/model.h"

typedef struct {
    uint64_t words[2];
} CacheKey;

typedef struct {
    unsigned char bytes[16];
} CacheSecret;

CacheKey cache_key(const CacheSecret *secret, const Model *model, const Slot *slot);
