/* SipHash takes longer over a chess position's planes than it took to make them. So it is given a
 * shorter form that loses nothing: a block of floats that are all 0 or 1 becomes a bit for each. */
#include "evaluator/cache_key.h"

#include "evaluator/placement.h"

#include <sodium.h>
#include <string.h>

enum { BLOCK_WORDS = 32, BLOCK_BYTES = 4 * BLOCK_WORDS, PAGE_BYTES = 4096 };
enum { BLOCK_OF_BITS, BLOCK_AS_IT_IS };

_Static_assert(sizeof(CacheSecret) == crypto_shorthash_siphashx24_KEYBYTES, "SipHash's key");
_Static_assert(sizeof(CacheKey) == crypto_shorthash_siphashx24_BYTES, "SipHash's result");

static CacheKey hash(const CacheSecret *secret, const void *data, size_t bytes) {
    CacheKey key;
    crypto_shorthash_siphashx24((unsigned char *)&key, data, bytes, secret->bytes);
    return key;
}

#define FOUR_BITS(first) 1U << (first), 2U << (first), 4U << (first), 8U << (first)

/* Returns the end of what it wrote. */
static unsigned char *shorten_block(unsigned char *to, const unsigned char *block) {
    /* From a table, since the baseline instruction set cannot shift each lane by its own count. */
    static const uint32_t bit_of[BLOCK_WORDS] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                                                 FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};
    const uint32_t one = 0x3f800000;
    uint32_t ones = 0;
    uint32_t others = 0;
    for (size_t i = 0; i < BLOCK_WORDS; i++) {
        uint32_t word = 0;
        memcpy(&word, block + 4 * i, sizeof word);
        uint32_t if_one = word == one ? UINT32_MAX : 0;
        ones |= bit_of[i] & if_one;
        others |= word & ~if_one;
    }
    if (others) {
        *to = BLOCK_AS_IT_IS;
        return mempcpy(to + 1, block, BLOCK_BYTES);
    }
    *to = BLOCK_OF_BITS;
    return mempcpy(to + 1, &ones, sizeof ones);
}

/* The short form is hashed a page at a time, and each page starts with the hash of the one before. */
static CacheKey hash_input(const CacheSecret *secret, const unsigned char *input, size_t bytes) {
    unsigned char page[PAGE_BYTES + 2 * BLOCK_BYTES];
    CacheKey before = {0};
    unsigned char *end = mempcpy(page, &before, sizeof before);
    for (; bytes >= BLOCK_BYTES; input += BLOCK_BYTES, bytes -= BLOCK_BYTES) {
        end = shorten_block(end, input);
        if (end > page + PAGE_BYTES) {
            before = hash(secret, page, (size_t)(end - page));
            end = mempcpy(page, &before, sizeof before);
        }
    }
    memcpy(end, input, bytes);
    return hash(secret, page, (size_t)(end - page) + bytes);
}

CacheKey cache_key(const CacheSecret *secret, const Model *model, const Slot *slot) {
    struct {
        CacheKey input, mask, picks;
        uint64_t wanted, wants_probabilities, generation;
        uint32_t precision, products; /* one file may be loaded in two ways, as for a match */
        uint64_t columns;             /* boards of 9x13 and 13x9 have inputs of one length */
        char version[VERSION_LENGTH];
    } parts = {.input = hash_input(secret, slot->input, record_input_bytes(model->graph)),
               .wanted = slot->wanted,
               .wants_probabilities = slot->wants_probabilities,
               .generation = placement_generation(model->placement),
               .precision = model->precision,
               .products = model->engine.setup.products};
    if (model->board)
        parts.columns = (uint64_t)model->board->game->columns;
    if (slot->allowed)
        parts.mask = hash(secret, slot->allowed, (size_t)model->roles.policy.actions);
    if (slot->picks)
        parts.picks = hash(secret, slot->picks, (size_t)slot->pick_count * sizeof *slot->picks);
    memcpy(parts.version, model->version, sizeof parts.version);
    return hash(secret, &parts, sizeof parts);
}
