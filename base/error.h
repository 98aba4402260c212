/* A fallible function returns false or NULL and fills the caller's Error. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    ERROR_NONE,
    /* The request is wrong. */
    ERROR_BAD_JSON,
    ERROR_UNKNOWN_FIELD,
    ERROR_MISSING_FIELD,
    ERROR_CONFLICTING_FIELDS,
    ERROR_BAD_TYPE,
    ERROR_BAD_SHAPE,
    ERROR_BAD_NUMBER,
    ERROR_BAD_INDEX,
    ERROR_BAD_VALUE,
    ERROR_UNAUTHORIZED,
    ERROR_FORBIDDEN,
    ERROR_NO_ROUTE,
    ERROR_NO_MODEL,
    ERROR_BAD_METHOD,
    ERROR_VERSION_GONE,
    ERROR_TOO_LARGE,
    ERROR_RATE_LIMITED,
    /* The network or its files are. */
    ERROR_NOT_FINITE,
    ERROR_BAD_MODEL,
    /* The server cannot answer now. */
    ERROR_LOADING,
    ERROR_DRAINING,
    ERROR_QUEUE_FULL,
    ERROR_NO_MEMORY,
    ERROR_BACKEND,
    ERROR_TIMEOUT,
    ERROR_SYSTEM,
    ERROR_CODE_COUNT
} ErrorCode;

enum { ERROR_MESSAGE_BYTES = 4096 };

typedef struct {
    ErrorCode code;
    bool has_index;
    int64_t index;                     /* of the position at fault */
    char message[ERROR_MESSAGE_BYTES]; /* one line of valid UTF-8, whatever went into it */
} Error;

void error_format(Error *error, ErrorCode code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void error_prefix(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
void error_append(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* These are false, for `return error_set(...)`. They are macros so that analysers can see that. */
#define error_set(...) (error_format(__VA_ARGS__), false)
#define error_no_memory(error) error_set(error, ERROR_NO_MEMORY, "out of memory")
