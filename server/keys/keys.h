/* The keys of one key file. Only their hashes are kept, and no message quotes the file or its path. */
#pragma once

#include "server/keys/rates.h"

#include <sodium.h>

enum { MAX_KEYS = 32 };

/* Hashes have one length, so comparing them takes one time. */
typedef struct {
    unsigned char bytes[crypto_generichash_BYTES];
} KeyHash;

typedef struct {
    int count;
    KeyHash hashes[MAX_KEYS];
    Rates rates[MAX_KEYS]; /* RATE_NOT_GIVEN where its line has none */
} Keys;

KeyHash key_hash(const char *key, size_t length);

/* `flag` names the file in messages. A file with no key is an error. */
bool keys_read(const char *flag, const char *path, Keys *keys, Error *error);

/* The key's rates, or NULL if it is not among them. */
const Rates *keys_find(const Keys *keys, const KeyHash *hash);
