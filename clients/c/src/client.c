/* The connection, and when to try again. */
#include "internal.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_MS = 60000, DEFAULT_RETRY_MS = 10000, FIRST_PAUSE_MS = 20, LONGEST_PAUSE_MS = 2000 };

struct BoardevalClient {
    char *url;
    struct curl_slist *headers;
    uint32_t timeout_ms, retry_ms;
    CURL *curl;
    pid_t owner; /* of `curl` and its connection */
    char curl_message[CURL_ERROR_SIZE];
    char *received;
    size_t received_bytes, capacity_bytes;
    EventReader *events; /* while a stream is asked for */
};

static void start_curl(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static bool is_server_url(const char *url) {
    if (!url || (strncmp(url, "http://", 7) != 0 && strncmp(url, "https://", 8) != 0) || strchr(url, '?'))
        return false;
    CURLU *parsed = curl_url();
    bool ok = curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    curl_url_cleanup(parsed);
    return ok;
}

BoardevalClient *boardeval_client_create(const char *url, BoardevalError *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    if (!is_server_url(url))
        return client_fail(error, "bad_argument", "%s is no server's URL; expected one like %s",
                           url ? url : "NULL", "http://localhost:8080");
    size_t length = strlen(url);
    BoardevalClient *client = calloc(1, sizeof *client);
    if (client) {
        client->url = strndup(url, length - (url[length - 1] == '/'));
        client->timeout_ms = DEFAULT_TIMEOUT_MS;
        client->retry_ms = DEFAULT_RETRY_MS;
        if (client->url && boardeval_client_set_key(client, NULL, error))
            return client;
    }
    boardeval_client_destroy(client);
    return client_fail(error, "no_memory", "there is no memory for a client");
}

/* A forked child abandons its parent's handle: cleaning it up would end the parent's TLS session. */
static bool owns_curl(const BoardevalClient *client) {
    return client->curl && client->owner == getpid();
}

void boardeval_client_destroy(BoardevalClient *client) {
    if (!client)
        return;
    if (owns_curl(client))
        curl_easy_cleanup(client->curl);
    curl_slist_free_all(client->headers);
    free(client->received);
    free(client->url);
    free(client);
}

/* For free(). */
static char *joined(const char *first, const char *second) {
    size_t size = strlen(first) + strlen(second) + 1;
    char *text = malloc(size);
    if (text)
        snprintf(text, size, "%s%s", first, second);
    return text;
}

bool boardeval_client_set_key(BoardevalClient *client, const char *key, BoardevalError *error) {
    if (!client || (key && strpbrk(key, "\r\n")))
        return client_fail(error, "bad_argument", client ? "a key has no line break" : "the client is NULL");
    char *authorization = joined(key ? "Authorization: Bearer " : "Authorization:", key ? key : "");
    struct curl_slist *headers = authorization ? curl_slist_append(NULL, authorization) : NULL;
    free(authorization);
    /* An empty Expect saves a round trip before a large body. */
    if (!headers || !curl_slist_append(headers, "Content-Type: application/json") ||
        !curl_slist_append(headers, "Expect:")) {
        curl_slist_free_all(headers);
        return client_fail(error, "no_memory", "there is no memory for the key");
    }
    curl_slist_free_all(client->headers);
    client->headers = headers;
    return true;
}

void boardeval_client_set_timeout_ms(BoardevalClient *client, uint32_t timeout_ms) {
    if (client)
        client->timeout_ms = timeout_ms;
}

void boardeval_client_set_retry_ms(BoardevalClient *client, uint32_t retry_ms) {
    if (client)
        client->retry_ms = retry_ms;
}

/* Returns false to end the transfer. A refusal is no stream, and stays whole. */
static bool pass_events_on(BoardevalClient *client) {
    long status = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200)
        return true;
    size_t used = client_events_read(client->events, client->received, client->received_bytes);
    client->received_bytes -= used;
    memmove(client->received, client->received + used, client->received_bytes);
    return !client->events->is_stopped;
}

static size_t receive(char *bytes, size_t size, size_t count, void *context) {
    BoardevalClient *client = context;
    size_t needed = client->received_bytes + size * count;
    if (needed >= client->capacity_bytes) {
        char *larger = realloc(client->received, 2 * needed + 1);
        if (!larger)
            return 0;
        client->received = larger;
        client->capacity_bytes = 2 * needed + 1;
    }
    memcpy(client->received + client->received_bytes, bytes, size * count);
    client->received_bytes = needed;
    if (client->events && !pass_events_on(client))
        return 0;
    return size * count;
}

/* With no body it is a GET. */
static bool prepare(BoardevalClient *client, const char *path, const char *body) {
    if (!owns_curl(client)) {
        client->curl = curl_easy_init();
        client->owner = getpid();
    }
    CURL *curl = client->curl;
    char *url = joined(client->url, path);
    bool ok = curl && url && curl_easy_setopt(curl, CURLOPT_URL, url) == CURLE_OK;
    free(url);
    if (!ok)
        return false;
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, body ? CURLOPT_POST : CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, client->headers);
    long timeout_ms = (long)client->timeout_ms;
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, client->events ? 0L : timeout_ms);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, timeout_ms);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, client->events ? 1L : 0L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (timeout_ms + 999) / 1000);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* a shell's http_proxy is not meant for this */
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->curl_message);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, client);
    return true;
}

static bool is_lost_connection(CURLcode code) {
    return code == CURLE_COULDNT_CONNECT || code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
           code == CURLE_GOT_NOTHING || code == CURLE_PARTIAL_FILE || code == CURLE_HTTP2_STREAM;
}

static int64_t now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

typedef struct {
    int64_t give_up_ms; /* 0 before the first failure */
    int64_t pause_ms;
} Retries;

/* Pauses, for twice as long each time. Returns false instead once the time for retries is spent. */
static bool pause_before_retry(const BoardevalClient *client, Retries *retries) {
    int64_t now = now_us();
    if (!retries->give_up_ms)
        retries->give_up_ms = now / 1000 + client->retry_ms;
    int64_t left_ms = retries->give_up_ms - now / 1000;
    curl_off_t retry_after_seconds = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RETRY_AFTER, &retry_after_seconds);
    double at_least_ms = retry_after_seconds > 0 ? 1000 * (double)retry_after_seconds : 0;
    if (at_least_ms >= (double)left_ms)
        return false;
    int64_t half = retries->pause_ms / 2; /* the clock's last digits keep clients out of step */
    int64_t pause_ms = (int64_t)at_least_ms + half + now % half;
    pause_ms = pause_ms < left_ms ? pause_ms : left_ms;
    nanosleep(&(struct timespec){pause_ms / 1000, pause_ms % 1000 * 1000000}, NULL);
    retries->pause_ms = retries->pause_ms < LONGEST_PAUSE_MS / 2 ? 2 * retries->pause_ms : LONGEST_PAUSE_MS;
    return true;
}

/* For a stream that has begun, and so is not tried again. */
static BoardevalReply *end_stream(const EventReader *events) {
    if (events->has_last || events->is_stopped)
        return events->latest;
    boardeval_reply_destroy(events->latest);
    return client_fail(events->error, "transport",
                       "the stream broke off before the search's last result; search again");
}

static BoardevalReply *exchange(BoardevalClient *client, const char *path, const char *body,
                                BoardevalError *error) {
    if (!client)
        return client_fail(error, "bad_argument", "the client is NULL");
    if (!prepare(client, path, body))
        return client_fail(error, "no_memory", "there is no memory for a connection");
    Retries retries = {.pause_ms = FIRST_PAUSE_MS};
    for (;;) {
        client->received_bytes = 0;
        CURLcode code = curl_easy_perform(client->curl);
        long status = 0;
        curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
        if (client->events && status == 200)
            return end_stream(client->events);
        bool is_busy = (status == 429 || status == 503) && strncmp(path, "/health", 7) != 0;
        bool may_pass = code ? is_lost_connection(code) : is_busy;
        if (may_pass && pause_before_retry(client, &retries))
            continue;
        if (code)
            return client_fail(error, "transport",
                               "no answer from %s: %s. Is `boardeval serve` running there?", client->url,
                               *client->curl_message ? client->curl_message : curl_easy_strerror(code));
        return client_reply_read(status, client->received ? client->received : "", client->received_bytes,
                                 error);
    }
}

BoardevalReply *boardeval_evaluate(BoardevalClient *client, const BoardevalRequest *request,
                                   BoardevalError *error) {
    char *body = client_request_text(request, error);
    BoardevalReply *reply = body ? exchange(client, "/evaluate", body, error) : NULL;
    free(body);
    return reply;
}

BoardevalReply *boardeval_search(BoardevalClient *client, const BoardevalRequest *request,
                                 BoardevalProgress on_progress, void *context, BoardevalError *error) {
    if (!client)
        return client_fail(error, "bad_argument", "the client is NULL");
    char *body = client_search_text(request, on_progress != NULL, error);
    if (!body)
        return NULL;
    EventReader events = {.on_progress = on_progress, .context = context, .error = error};
    client->events = on_progress ? &events : NULL;
    BoardevalReply *reply = exchange(client, "/search", body, error);
    client->events = NULL;
    free(body);
    return reply;
}

BoardevalReply *boardeval_call(BoardevalClient *client, const char *method, const char *path,
                               BoardevalError *error) {
    bool posts = method && strcmp(method, "POST") == 0;
    if (!posts && !(method && strcmp(method, "GET") == 0))
        return client_fail(error, "bad_argument", "the method must be \"GET\" or \"POST\"");
    if (!path || path[0] != '/')
        return client_fail(error, "bad_argument", "the path must start with a slash, as in \"/models\"");
    return exchange(client, path, posts ? "" : NULL, error);
}
