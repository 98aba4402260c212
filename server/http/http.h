/* HTTP on libmicrohttpd's epoll threads. A request that waits is suspended, and holds no thread. */
#pragma once

#include "base/error.h"
#include "server/http/event_stream.h"
#include "server/json/text_buffer.h"
#include "server/keys/allowances.h"

#include <limits.h>

enum { EXCHANGE_MAX_HEADERS = 12 };

typedef struct Http Http;
typedef struct HttpConnection HttpConnection;

/* The parts of a path that its route leaves open. Each is empty if the route has none. */
typedef struct {
    char name[NAME_MAX + 1], version[NAME_MAX + 1];
} PathParts;

/* One request and its answer. */
typedef struct {
    const char *method, *path;
    TextBuffer body;
    int64_t start_ns; /* when the body was whole */

    unsigned status;
    TextBuffer reply;
    EventStream *stream;      /* in place of `reply`, or NULL */
    const char *content_type; /* NULL is JSON */
    void (*write_error)(const Error *error, TextBuffer *out);

    /* The handler's own, until `forget`. */
    const void *route;
    PathParts parts;
    void *state;
    char subject[NAME_MAX + 1];
    Caller caller;
    char retry_after[24]; /* that header's value, for a 429 */
    bool is_decoded;      /* the body came compressed, and is no longer */

    HttpConnection *connection;
} Exchange;

typedef enum {
    EXCHANGE_ANSWERED,
    EXCHANGE_WAITING, /* exchange_wake will be called exactly once, and then `resume` */
    /* It will be called once too. Unless the exchange has been answered by then, `forget` follows, and then
     * `begin` again with the same body. */
    EXCHANGE_POSTPONED,
} Handled;

typedef struct {
    /* On the headers. If it answers, it returns false, and the body is dropped unread. */
    bool (*admit)(void *context, Exchange *exchange);
    Handled (*begin)(void *context, Exchange *exchange); /* once the body is whole */
    void (*resume)(Exchange *exchange);                  /* must answer */
    void (*observe)(void *context, Exchange *exchange);  /* just before any answer goes out */
    void (*forget)(Exchange *exchange);                  /* at the very end, answered or not */
    void *context;
} HttpHandler;

typedef struct {
    int64_t max_body_bytes, max_connections;
    int64_t max_pending_bytes; /* of all unfinished requests together */
    double client_seconds;     /* for each of a request's headers, its body, and reading its answer */
} HttpLimits;

/* Raises the limit on open files as far as it may. Returns how many of `wanted` then fit. */
int64_t http_allow_connections(int64_t wanted);

/* Takes the listening socket. */
Http *http_start(int socket, int threads, const HttpLimits *limits, const HttpHandler *handler, Error *error);

/* Call it a few times a second. */
void http_drop_slow_clients(Http *http);

/* Every waiting exchange must have been woken. Gives their answers a few seconds to be sent. */
void http_stop(Http *http);

/* Any thread may call it, even before `begin` has returned. */
void exchange_wake(Exchange *exchange);

Handled exchange_fail(Exchange *exchange, const Error *error);

/* Takes the reference to `value`. */
Handled exchange_answer(Exchange *exchange, unsigned status, json_t *value);

/* Answers with events that the caller writes, unless it fails the exchange before `begin` returns. Either way
 * the caller ends the stream. Returns NULL without memory. */
EventStream *exchange_start_stream(Exchange *exchange);

/* Any thread may ask, while the exchange waits. libmicrohttpd does not watch a connection that waits. */
bool exchange_client_has_left(const Exchange *exchange);

/* Of the request, or NULL. It lasts as long as the exchange. */
const char *exchange_header(const Exchange *exchange, const char *name);

/* The first of `names`, which end in NULL, that is a parameter of the URL in any letter case. Or NULL. */
const char *exchange_find_in_query(const Exchange *exchange, const char *const *names);

/* For the answer. The strings must last until it goes out. */
void exchange_add_header(Exchange *exchange, const char *name, const char *value);

/* Counts memory against `max_pending_bytes` until the answer is written. Call it before allocating.
 * A negative amount is given back early. */
bool exchange_hold(Exchange *exchange, int64_t bytes, Error *error);

/* The same for every request of one connection. */
const void *exchange_sender(const Exchange *exchange);

/* From this machine, with no sign of a proxy or of a web page. */
bool exchange_is_local(const Exchange *exchange);

typedef struct {
    int64_t connections, pending_bytes;
} HttpCounts;
HttpCounts exchange_server_counts(const Exchange *exchange);
