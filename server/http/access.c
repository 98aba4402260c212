#include "server/http/access.h"

#include "server/keys/keys.h"
#include "server/log.h"

#include <ctype.h>
#include <microhttpd.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define ORIGIN_GAPS ", \r"
#define SCHEME_END "://"
#define BEARER "Bearer "

typedef struct {
    const char *flag;
    const char *path; /* or NULL */
    Keys keys;        /* under the lock */
} KeyFile;

struct Access {
    pthread_mutex_t lock;
    KeyFile api, admin;
    Rates rates;
    const char *const *origins;
    int origin_count;
};

/* Steps `*list` past its next origin, and gives that without its spaces and its final slash. */
static bool next_origin(const char **list, const char **origin, size_t *length) {
    *origin = *list + strspn(*list, ORIGIN_GAPS);
    *length = strcspn(*origin, ORIGIN_GAPS);
    *list = *origin + *length;
    if (*length == 0)
        return false;
    if ((*origin)[*length - 1] == '/')
        *length -= 1;
    return true;
}

static bool is_word(const char *text, size_t length, const char *word) {
    return strlen(word) == length && strncasecmp(text, word, length) == 0;
}

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* Past a name or a bracketed IPv6 address, or NULL if there is neither. */
static const char *host_end(const char *host) {
    if (*host == '[') {
        const char *bracket = host + 1 + strspn(host + 1, ALPHANUMERIC ":.");
        return *bracket == ']' ? bracket + 1 : NULL;
    }
    size_t length = strspn(host, ALPHANUMERIC "-._");
    return length > 0 ? host + length : NULL;
}

/* Whether a browser could send it. Anything else would be listed, and never match. */
static bool is_origin(const char *text, size_t length) {
    size_t scheme = strspn(text, ALPHANUMERIC "+-.");
    if (scheme == 0 || strncmp(text + scheme, SCHEME_END, strlen(SCHEME_END)) != 0)
        return false;
    const char *end = host_end(text + scheme + strlen(SCHEME_END));
    if (end && *end == ':' && isdigit((unsigned char)end[1]))
        end += 1 + strspn(end + 1, "0123456789");
    return end == text + length;
}

static bool check_origins(const char *list, Error *error) {
    const char *origin = NULL;
    size_t length = 0;
    while (next_origin(&list, &origin, &length)) {
        if (!is_word(origin, length, "*") && !is_word(origin, length, "null") && !is_origin(origin, length))
            return error_set(error, ERROR_BAD_VALUE,
                             "--cors-origin has \"%.*s\"; expected a scheme and a host with no path, such as "
                             "https://example.com or http://localhost:5173, or * for any",
                             (int)length, origin);
    }
    return true;
}

/* After a failure the earlier keys stay. */
static bool read_key_file(Access *access, KeyFile *file, Error *error) {
    if (!file->path)
        return true;
    Keys keys = {0};
    if (!keys_read(file->flag, file->path, &keys, error))
        return false;

    pthread_mutex_lock(&access->lock);
    file->keys = keys;
    pthread_mutex_unlock(&access->lock);
    return true;
}

static bool set_up(Access *access, Error *error) {
    if (sodium_init() < 0)
        return error_no_memory(error);
    if (!read_key_file(access, &access->api, error))
        return false;
    if (!read_key_file(access, &access->admin, error))
        return false;
    for (int i = 0; i < access->origin_count; i++)
        if (!check_origins(access->origins[i], error))
            return false;
    return true;
}

Access *access_create(const char *api_key_file, const char *admin_key_file, Rates rates,
                      const char *const *origins, int origin_count, Error *error) {
    Access *access = malloc(sizeof *access);
    if (!access) {
        (void)error_no_memory(error);
        return NULL;
    }
    *access = (Access){.api = {.flag = "--api-key-file", .path = api_key_file},
                       .admin = {.flag = "--admin-key-file", .path = admin_key_file},
                       .rates = rates,
                       .origins = origins,
                       .origin_count = origin_count};
    pthread_mutex_init(&access->lock, NULL);

    if (!set_up(access, error)) {
        access_destroy(access);
        return NULL;
    }
    return access;
}

void access_destroy(Access *access) {
    if (!access)
        return;
    pthread_mutex_destroy(&access->lock);
    free(access);
}

static void reload_key_file(Access *access, KeyFile *file) {
    if (!file->path)
        return;
    /* Opening a pipe again would wait for a writer. */
    struct stat status;
    if (stat(file->path, &status) == 0 && !S_ISREG(status.st_mode)) {
        log_warning("kept the earlier keys, since the file of %s is not a regular file", file->flag);
        return;
    }

    Error error;
    if (read_key_file(access, file, &error))
        log_info("read the keys of %s again", file->flag);
    else
        log_error("kept the earlier keys, since %s", error.message);
}

void access_reload_keys(Access *access) {
    reload_key_file(access, &access->api);
    reload_key_file(access, &access->admin);
}

bool access_has_api_key(const Access *access) {
    return access->api.path != NULL;
}

static bool check_keyless_admin(const Access *access, const Exchange *exchange, Error *error) {
    if (access_has_api_key(access))
        return error_set(error, ERROR_FORBIDDEN,
                         "loading and unloading need the admin key; start the server with --admin-key-file");
    if (!exchange_is_local(exchange))
        return error_set(error, ERROR_FORBIDDEN,
                         "a call to load or unload must come from the server's own machine, through no proxy "
                         "or web page; or "
                         "use --admin-key-file or --watch");
    return true;
}

/* Where the request's key starts, or NULL. */
static const char *bearer_key(const Exchange *exchange) {
    const char *header = exchange_header(exchange, "Authorization");
    if (!header || strncasecmp(header, BEARER, strlen(BEARER)) != 0)
        return NULL;
    const char *rest = header + strlen(BEARER);
    return rest + strspn(rest, " ");
}

static bool ask_for_key(Exchange *exchange, Audience audience, const char *fault, Error *error) {
    exchange_add_header(exchange, "WWW-Authenticate", "Bearer");
    return error_set(error, ERROR_UNAUTHORIZED, "the %s key is %s; send it as \"Authorization: Bearer KEY\"",
                     audience == FOR_ADMINS ? "admin" : "API", fault);
}

typedef enum { KEY_UNKNOWN, KEY_OF_CLIENT, KEY_OF_ADMIN } KeyKind;

static Caller caller_with(KeyHash key, const Rates *own, Rates usual) {
    Caller caller = {key, usual};
    for (WorkKind kind = 0; kind < WORK_KIND_COUNT; kind++)
        if (own->per_minute[kind] != RATE_NOT_GIVEN)
            caller.rates.per_minute[kind] = own->per_minute[kind];
    return caller;
}

/* An unknown key leaves `caller` alone. */
static KeyKind identify(Access *access, const char *key, Caller *caller) {
    KeyHash hash = key_hash(key, strcspn(key, " \t"));
    KeyKind kind = KEY_UNKNOWN;
    pthread_mutex_lock(&access->lock);
    const Rates *as_admin = keys_find(&access->admin.keys, &hash);
    const Rates *as_client = keys_find(&access->api.keys, &hash);
    if (as_admin) {
        kind = KEY_OF_ADMIN;
        *caller = caller_with(hash, as_admin, (Rates){{RATE_UNLIMITED, RATE_UNLIMITED}});
    } else if (as_client) {
        kind = KEY_OF_CLIENT;
        *caller = caller_with(hash, as_client, access->rates);
    }
    pthread_mutex_unlock(&access->lock);
    return kind;
}

bool access_check_key(Access *access, Exchange *exchange, Audience audience, Error *error) {
    if (audience == FOR_ANYONE)
        return true;
    if (audience == FOR_ADMINS && !access->admin.path)
        return check_keyless_admin(access, exchange, error);

    exchange->caller = (Caller){.rates = access->rates};
    const char *key = bearer_key(exchange);
    KeyKind kind = KEY_UNKNOWN;
    if (key)
        kind = identify(access, key, &exchange->caller);

    bool may_use = kind == KEY_OF_CLIENT || !access_has_api_key(access);
    if (kind == KEY_OF_ADMIN || (may_use && audience == FOR_CLIENTS))
        return true;
    if (!key)
        return ask_for_key(exchange, audience, "missing", error);
    if (kind == KEY_OF_CLIENT)
        return error_set(error, ERROR_FORBIDDEN,
                         "that is an API key, and loading and unloading need the admin key");
    if (key[0] == '#')
        return ask_for_key(exchange, audience, "wrong (in a key file, # starts a comment)", error);
    return ask_for_key(exchange, audience, "wrong", error);
}

static bool is_listed(const Access *access, const char *wanted) {
    for (int i = 0; i < access->origin_count; i++) {
        const char *list = access->origins[i];
        const char *origin = NULL;
        size_t length = 0;
        while (next_origin(&list, &origin, &length))
            if (is_word(origin, length, "*") || is_word(origin, length, wanted))
                return true;
    }
    return false;
}

/* A proxy may have changed Host, but no page can forge what its browser says in Sec-Fetch-Site. */
static bool is_own_page(const Exchange *exchange, const char *origin) {
    const char *site = exchange_header(exchange, "Sec-Fetch-Site");
    const char *host = exchange_header(exchange, "Host");
    const char *scheme_end = strstr(origin, SCHEME_END);
    return (site && strcmp(site, "same-origin") == 0) ||
           (host && scheme_end && strcasecmp(scheme_end + strlen(SCHEME_END), host) == 0);
}

bool access_check_origin(const Access *access, Exchange *exchange, Error *error) {
    const char *origin = exchange_header(exchange, "Origin");
    if (access->origin_count > 0)
        exchange_add_header(exchange, "Vary", "Origin");
    if (!origin || is_own_page(exchange, origin))
        return true;
    if (!is_listed(access, origin))
        return error_set(error, ERROR_FORBIDDEN,
                         "pages from %.200s may not call this server; allow them with --cors-origin", origin);
    exchange_add_header(exchange, "Access-Control-Allow-Origin", origin);
    exchange_add_header(exchange, "Access-Control-Expose-Headers",
                        "Retry-After, Inference-Header-Content-Length");
    return true;
}

bool access_answer_preflight(Exchange *exchange) {
    if (strcmp(exchange->method, "OPTIONS") != 0 || !exchange_header(exchange, "Origin") ||
        !exchange_header(exchange, "Access-Control-Request-Method"))
        return false;
    const char *headers = exchange_header(exchange, "Access-Control-Request-Headers");
    exchange->status = MHD_HTTP_NO_CONTENT;
    exchange_add_header(exchange, "Access-Control-Allow-Methods", "GET, HEAD, POST");
    exchange_add_header(exchange, "Access-Control-Allow-Headers",
                        headers ? headers : "Authorization, Content-Type");
    exchange_add_header(exchange, "Access-Control-Max-Age", "7200");
    return true;
}
