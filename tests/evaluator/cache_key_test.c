#include "base/integers.h"
#include "evaluator/cache_key.h"
#include "tests/support/models.h"

#include <criterion/criterion.h>
#include <string.h>

/* Several pages if nothing can be shortened, and a tail that fills no block. */
enum { FLOATS = 2310 };

static float input[FLOATS];

static CacheKey key_of(const Model *model, unsigned char secret) {
    return cache_key(&(CacheSecret){{secret}}, model, &(Slot){.input = input, .wanted = 1});
}

static int compare_keys(const void *a, const void *b) {
    return memcmp(a, b, sizeof(CacheKey));
}

Test(cache_key, every_float_counts_in_planes_and_in_other_numbers) {
    static const float changes[] = {1, -0.0F, 0x1.000002p0F};
    static CacheKey keys[FLOATS * COUNT_OF(changes) + 1];
    Model *model = empty_model("a", &(Shape){1, {FLOATS}});
    for (int is_plane = 0; is_plane < 2; is_plane++) {
        for (int i = 0; i < FLOATS; i++)
            input[i] = is_plane ? 0 : 0.5F;
        int count = 0;
        keys[count++] = key_of(model, 1);
        for (int i = 0; i < FLOATS; i++) {
            float was = input[i];
            for (int change = 0; change < COUNT_OF(changes); change++) {
                input[i] = changes[change];
                keys[count++] = key_of(model, 1);
            }
            input[i] = was;
        }
        qsort(keys, count, sizeof *keys, compare_keys);
        int repeats = 0;
        for (int i = 1; i < count; i++)
            repeats += compare_keys(&keys[i - 1], &keys[i]) == 0;
        cr_assert_eq(repeats, 0);
    }
    model_release(model);
}

Test(cache_key, it_depends_on_the_secret) {
    Model *model = empty_model("a", &(Shape){1, {FLOATS}});
    CacheKey keys[] = {key_of(model, 1), key_of(model, 1), key_of(model, 2)};
    cr_assert(compare_keys(&keys[0], &keys[1]) == 0 && compare_keys(&keys[0], &keys[2]) != 0);
    model_release(model);
}

Test(cache_key, one_version_in_two_precisions_shares_no_answers) {
    Model *model = empty_model("a", &(Shape){1, {FLOATS}});
    CacheKey usual = key_of(model, 1);
    model->engine.setup.products = PRODUCTS_INT16;
    CacheKey in_integers = key_of(model, 1);
    model->engine.setup.products = PRODUCTS_FP32;
    model->precision = PRECISION_FP32;
    CacheKey never_in_fp16 = key_of(model, 1);
    cr_assert(compare_keys(&usual, &in_integers) != 0 && compare_keys(&usual, &never_in_fp16) != 0);
    model_release(model);
}
