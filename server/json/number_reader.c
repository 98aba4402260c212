#include "server/json/numbers.h"
#include "server/json/powers_of_ten.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DIGITS = 19 };

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* digits * 10^exponent, or nearly so if digits were dropped. */
typedef struct {
    bool negative, dropped;
    uint64_t digits;
    int64_t exponent;
} Decimal;

/* For more digits than are sure to fit: keeps those that do. */
static void scan_long_digits(const char *at, const char *end, Decimal *decimal) {
    decimal->digits = 0;
    for (; at < end; at++) {
        uint64_t digit = (uint64_t)(*at - '0');
        if (*at == '.')
            continue;
        if (!decimal->dropped && (decimal->digits < UINT64_MAX / 10 ||
                                  (decimal->digits == UINT64_MAX / 10 && digit <= UINT64_MAX % 10))) {
            decimal->digits = decimal->digits * 10 + digit;
        } else {
            decimal->dropped |= digit != 0;
            decimal->exponent++;
        }
    }
}

static inline const char *append_digits(const char *at, uint64_t *digits) {
    uint64_t value = *digits;
    for (; is_digit(at[0]) && is_digit(at[1]); at += 2)
        value = value * 100 + (uint64_t)((at[0] - '0') * 10 + (at[1] - '0'));
    *digits = is_digit(*at) ? value * 10 + (uint64_t)(*at - '0') : value;
    return at + is_digit(*at);
}

/* Returns the number's end, or NULL if it breaks JSON's grammar. */
static const char *scan_decimal(const char *at, Decimal *decimal) {
    *decimal = (Decimal){.negative = *at == '-'};
    at += decimal->negative;
    const char *first = at;
    at = append_digits(at, &decimal->digits);
    if (at == first || (at > first + 1 && *first == '0'))
        return NULL;
    int64_t count = at - first;
    if (*at == '.') {
        const char *fraction = at + 1;
        at = append_digits(fraction, &decimal->digits);
        if (at == fraction)
            return NULL;
        decimal->exponent = fraction - at;
        count += at - fraction - (*first == '0');
    }
    if (count > MAX_DIGITS)
        scan_long_digits(first, at, decimal);
    if (*at != 'e' && *at != 'E')
        return at;
    bool negative = *++at == '-';
    at += negative || *at == '+';
    if (!is_digit(*at))
        return NULL;
    int64_t exponent = 0;
    for (; is_digit(*at); at++)
        exponent = exponent < INT32_MAX ? exponent * 10 + (*at - '0') : exponent;
    decimal->exponent += negative ? -exponent : exponent;
    return at;
}

/* The float nearest to the double nearest to the text, as most JSON readers give. */
static float decimal_to_float(const Decimal *decimal, const char *text) {
    if (decimal->digits == 0)
        return decimal->negative ? -0.0F : 0.0F;
    double near = llabs(decimal->exponent) <= MAX_POWER
                      ? (double)decimal->digits * power_of_ten((int)decimal->exponent)
                      : 0;
    uint64_t bits = 0;
    memcpy(&bits, &near, sizeof bits);
    /* An approximation decides unless it is almost halfway between two floats, or very small. */
    bool decides = near > 1e-37 && llabs((int64_t)(bits & 0x1fffffff) - 0x10000000) > 16;
    return decides ? copysignf((float)near, (float)-decimal->negative) : (float)strtod(text, NULL);
}

static bool decimal_to_integer(Decimal decimal, const DataTypeInfo *type, int64_t *value) {
    for (; decimal.digits && decimal.exponent < 0 && decimal.digits % 10 == 0; decimal.exponent++)
        decimal.digits /= 10;
    for (; decimal.digits && decimal.exponent > 0 && decimal.digits <= UINT64_MAX / 10; decimal.exponent--)
        decimal.digits *= 10;
    *value = (int64_t)(decimal.negative ? 0 - decimal.digits : decimal.digits);
    bool whole = !decimal.dropped && (decimal.exponent == 0 || decimal.digits == 0);
    return whole && decimal.digits <= (decimal.negative ? 0 - (uint64_t)type->min : type->max);
}

static NumbersStatus read_number(const char **at, const NumberSink *sink, NumbersRead *read) {
    const char *text = *at;
    Decimal decimal = {.digits = *text == 't'};
    if (*text == 't' ? strncmp(text, "true", 4) == 0 : *text == 'f' && strncmp(text, "false", 5) == 0) {
        *at += decimal.digits ? 4 : 5;
        read->has_bools = true;
    } else if (!(*at = scan_decimal(text, &decimal))) {
        *at = text;
        return strchr("nNiI", text[*text == '-']) && text[*text == '-'] ? NUMBERS_NOT_A_NUMBER
                                                                        : NUMBERS_SYNTAX;
    }
    float real = 0;
    int64_t integer = 0;
    if (sink->type == TYPE_FLOAT ? isinf(real = decimal_to_float(&decimal, text))
                                 : !decimal_to_integer(decimal, type_info(sink->type), &integer)) {
        *at = text;
        return NUMBERS_DOES_NOT_FIT;
    }
    if (read->count < sink->capacity && sink->type == TYPE_FLOAT)
        ((float *)sink->data)[read->count] = real;
    else if (read->count < sink->capacity)
        ((int64_t *)sink->data)[read->count] = integer;
    read->count++;
    return NUMBERS_OK;
}

static const char *skip_space(const char *at) {
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
        at++;
    return at;
}

/* Planes are mostly "0," and "1," or "0.0, " and "1.0, ". Reads as many of those as follow. */
static const char *read_digits(const char *at, const NumberSink *sink, NumbersRead *read) {
    float *data = sink->data;
    int64_t count = read->count;
    while (count < sink->capacity && is_digit(*at)) {
        int length = at[1] == ',' ? 2 : at[1] == '.' && at[2] == '0' && at[3] == ',' ? 4 : 0;
        if (!length)
            break;
        data[count++] = (float)(*at - '0');
        at += length;
        if (*at == ' ')
            at++;
    }
    read->count = count;
    return skip_space(at);
}

/* The first list to end at each depth sets the size of that axis. */
static NumbersStatus read_list(const char **at, int depth, const NumberSink *sink, NumbersRead *read) {
    if (depth == VIEW_MAX_RANK)
        return NUMBERS_TOO_DEEP;
    *at = skip_space(*at + 1);
    bool innermost = **at != '[';
    if (innermost && read->shape.rank == 0)
        read->shape.rank = depth + 1;
    if (read->shape.rank && innermost != (read->shape.rank == depth + 1))
        return NUMBERS_RAGGED;
    int64_t first = read->count;
    int64_t lists = 0;
    for (bool more = **at != ']'; more; lists++) {
        if (innermost && sink->type == TYPE_FLOAT)
            *at = read_digits(*at, sink, read);
        if (innermost == (**at == '['))
            return innermost || is_digit(**at) || **at == '-' ? NUMBERS_RAGGED : NUMBERS_SYNTAX;
        NumbersStatus status = innermost ? read_number(at, sink, read) : read_list(at, depth + 1, sink, read);
        if (status != NUMBERS_OK)
            return status;
        *at = skip_space(*at);
        more = **at == ',';
        if (!more && **at != ']')
            return NUMBERS_SYNTAX;
        *at = more ? skip_space(*at + 1) : *at;
    }
    int64_t size = innermost ? read->count - first : lists;
    if (read->shape.dims[depth] >= 0 && read->shape.dims[depth] != size)
        return NUMBERS_RAGGED;
    read->shape.dims[depth] = size;
    ++*at;
    return NUMBERS_OK;
}

NumbersStatus numbers_read(const char *text, const NumberSink *sink, NumbersRead *read) {
    *read = (NumbersRead){0};
    memset(read->shape.dims, -1, sizeof read->shape.dims);
    NumbersStatus status = *text == '[' ? read_list(&text, 0, sink, read) : read_number(&text, sink, read);
    read->fault = text;
    return status;
}
