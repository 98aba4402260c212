/* The compiler's own half precision, which owes nothing to the server's conversions. */
#pragma once

struct __half {
    _Float16 value;
};

static inline float __half2float(__half half) {
    return (float)half.value;
}

static inline __half __float2half(float number) {
    return {(_Float16)number};
}

struct __align__(4) __half2 {
    __half x, y;
};

static inline __half2 __floats2half2_rn(float low, float high) {
    return {__float2half(low), __float2half(high)};
}

static inline float __low2float(__half2 pair) {
    return __half2float(pair.x);
}

static inline float __high2float(__half2 pair) {
    return __half2float(pair.y);
}
