#include "tests/support/arrays.h"

#include "base/integers.h"
#include "base/random.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CANARIES = 64 };
static const float canary = -12345;

Array array_poisoned(int64_t count) {
    int64_t page = sysconf(_SC_PAGESIZE);
    int64_t bytes = round_up((count + CANARIES) * 4, page);
    char *mapping = mmap(NULL, bytes + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + bytes, page, PROT_NONE) != 0)
        cr_assert_fail("cannot map %ld floats", count);
    Array array = {(float *)(mapping + bytes) - count, count, mapping, bytes + page};
    for (int64_t i = -CANARIES; i < count; i++)
        array.data[i] = i < 0 ? canary : NAN;
    return array;
}

Array array_random(int64_t count, float scale, uint64_t *seed) {
    Array array = array_poisoned(count);
    for (int64_t i = 0; i < count; i++)
        array.data[i] = scale * (2 * random_unit(seed) - 1);
    return array;
}

void array_free(Array *array) {
    for (int i = 1; i <= CANARIES; i++)
        if (array->data[-i] != canary)
            cr_assert_fail("a kernel wrote %d floats before its buffer", i);
    munmap(array->mapping, array->mapped_bytes);
}

double array_error(const Array *expected, const Array *got) {
    double scale = 1;
    double error = 0;
    for (int64_t i = 0; i < expected->count; i++) {
        double difference = fabs((double)expected->data[i] - got->data[i]);
        if (isnan(difference))
            return NAN;
        scale = fmax(scale, fabsf(expected->data[i]));
        error = fmax(error, difference);
    }
    return error / scale;
}

static const Isa *any_isa(int index) {
#ifdef CROSS_BUILD /* emulation is slow, and the other kernels are tested natively */
    return index == 0 ? isa_available(0) : NULL;
#else
    extern const Isa isa_emulated8, isa_emulated16, isa_emulated_amx;
    static const Isa *const emulated[] = {&isa_emulated8, &isa_emulated16, &isa_emulated_amx, NULL};
    int native = 0;
    while (isa_available(native))
        native++;
    return index < native ? isa_available(index) : emulated[index - native];
#endif
}

static const Isa *nth_isa(int index, bool (*is_wanted)(const Isa *isa)) {
    for (int i = 0; any_isa(i); i++) {
        if (!is_wanted(any_isa(i)))
            continue;
        if (index == 0)
            return any_isa(i);
        index--;
    }
    return NULL;
}

static bool is_plain(const Isa *isa) {
    return strcmp(isa->name, isa->family) == 0;
}

static bool has_amx(const Isa *isa) {
    return isa->amx != NULL;
}

static bool lacks_amx(const Isa *isa) {
    return !has_amx(isa);
}

const Isa *tested_isa(int index) {
    return nth_isa(index, is_plain);
}

const Isa *tested_int16_isa(int index) {
    return nth_isa(index, lacks_amx);
}

const Isa *tested_amx_isa(int index) {
    return nth_isa(index, has_amx);
}
