/* Client for boardeval, an inference server for game-board neural networks.
 *
 * Fields are set and read by their names in the HTTP API, so this header need not change when the
 * API gains one. Arguments are copied. Each destroy function accepts NULL. An object belongs to one
 * thread at a time, so give each thread its own client. A client keeps working after fork(). */
#ifndef BOARDEVAL_H
#define BOARDEVAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct BoardevalClient BoardevalClient;
typedef struct BoardevalRequest BoardevalRequest;
typedef struct BoardevalFields BoardevalFields; /* a part of a request, which owns it */
typedef struct BoardevalReply BoardevalReply;
typedef struct BoardevalValue BoardevalValue; /* a part of a reply, which owns it */

/* Filled when a function fails. Pass NULL if you do not want it. */
typedef struct BoardevalError {
    int32_t status; /* of the HTTP reply, or 0 if there was none */
    int32_t index;  /* of the position at fault, or -1 */
    char code[56];  /* the server's, or bad_argument, no_memory, transport or http_error */
    char message[960];
} BoardevalError;

/* Clients */

/* Takes a URL such as "http://localhost:8080". It connects on first use, and keeps the connection. */
BoardevalClient *boardeval_client_create(const char *url, BoardevalError *error);
void boardeval_client_destroy(BoardevalClient *client);
/* Sent as `Authorization: Bearer`. NULL removes it. */
bool boardeval_client_set_key(BoardevalClient *client, const char *key, BoardevalError *error);
/* How long to wait for one reply: 60,000 at first, and 0 for no limit. */
void boardeval_client_set_timeout_ms(BoardevalClient *client, uint32_t timeout_ms);
/* How long to keep trying after a 429, a 503 or a lost connection: 10,000 at first. */
void boardeval_client_set_retry_ms(BoardevalClient *client, uint32_t retry_ms);

/* Requests. These functions need no checks: the first failure, even a NULL request, is reported by
 * boardeval_evaluate or boardeval_search. Setting a field again replaces it. */

typedef enum BoardevalType {
    BOARDEVAL_F32,  /* float */
    BOARDEVAL_F16,  /* uint16_t, with the bits of a half float */
    BOARDEVAL_U8,   /* uint8_t or bool */
    BOARDEVAL_I32,  /* int32_t */
    BOARDEVAL_I64,  /* int64_t */
    BOARDEVAL_BITS, /* eight elements to a byte, lowest bit first */
} BoardevalType;

BoardevalRequest *boardeval_request_create(void);
void boardeval_request_destroy(BoardevalRequest *request);
/* For "model", "sparse", "top_k" and the like. */
BoardevalFields *boardeval_request_options(BoardevalRequest *request);
/* For "input", "legal", "board" and the like. */
BoardevalFields *boardeval_request_add_position(BoardevalRequest *request);
/* Drops the positions and any failure in them, and keeps the options. */
void boardeval_request_clear_positions(BoardevalRequest *request);

void boardeval_set_bool(BoardevalFields *fields, const char *name, bool value);
void boardeval_set_number(BoardevalFields *fields, const char *name, double value);
/* NULL leaves the field out, as for the "memory" of an episode's first step. */
void boardeval_set_string(BoardevalFields *fields, const char *name, const char *value);
void boardeval_set_strings(BoardevalFields *fields, const char *name, const char *const *values,
                           size_t count);
void boardeval_set_integers(BoardevalFields *fields, const char *name, const int32_t *values, size_t count);
/* `count` elements, row-major, without the batch axis. */
void boardeval_set_tensor(BoardevalFields *fields, const char *name, BoardevalType type, const void *data,
                          size_t count);
/* Any value as JSON text, as for "history". */
void boardeval_set_json(BoardevalFields *fields, const char *name, const char *json);
/* The object called `name`, as for "inputs". It is made if it is not there. */
BoardevalFields *boardeval_nested(BoardevalFields *fields, const char *name);

/* Calls. They block, and return NULL on failure. */

BoardevalReply *boardeval_evaluate(BoardevalClient *client, const BoardevalRequest *request,
                                   BoardevalError *error);
/* Gets the reply so far, which lasts until it returns. It must not use the client. Return false to end the
 * search, whose reply is then this one. */
typedef bool (*BoardevalProgress)(const BoardevalReply *reply, void *context);
/* Each result has "move", "candidates" and the like. `on_progress` may be NULL. With one, the client's
 * timeout bounds each silence, and not the whole search. */
BoardevalReply *boardeval_search(BoardevalClient *client, const BoardevalRequest *request,
                                 BoardevalProgress on_progress, void *context, BoardevalError *error);
/* Any other route, such as ("GET", "/models") or ("POST", "/models/net/reload"). */
BoardevalReply *boardeval_call(BoardevalClient *client, const char *method, const char *path,
                               BoardevalError *error);

/* Replies. What is absent is NULL, and these functions accept NULL, so they can be chained. */

void boardeval_reply_destroy(BoardevalReply *reply);
/* Has "model", "model_version" and "backend", or the report of another route. */
const BoardevalValue *boardeval_reply_body(const BoardevalReply *reply);
/* Has "policy", "value" and the like, for the position that was added `index`th, from 0. */
const BoardevalValue *boardeval_reply_result(const BoardevalReply *reply, size_t index);

const BoardevalValue *boardeval_field(const BoardevalValue *object, const char *name);
const BoardevalValue *boardeval_item(const BoardevalValue *list, size_t index);
/* The elements of a list or tensor. */
size_t boardeval_length(const BoardevalValue *value);
/* NaN unless it is a number. True and false are 1 and 0. */
double boardeval_number(const BoardevalValue *value);
/* NULL unless it is a string. */
const char *boardeval_string(const BoardevalValue *value);
/* These copy at most `capacity` elements of a list or tensor, and return how many it has. */
size_t boardeval_floats(const BoardevalValue *value, float *elements, size_t capacity);
size_t boardeval_integers(const BoardevalValue *value, int64_t *elements, size_t capacity);

#ifdef __cplusplus
}
#endif
#endif
