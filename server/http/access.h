/* Who may call: keys, and the pages that a browser may call from. Any thread may ask. */
#pragma once

#include "server/http/http.h"

typedef struct Access Access;

/* All is borrowed. The files may be NULL, and each of `origins` may list several with commas between.
 * `rates` are for API keys that have none of their own, or with no such file for all callers together. */
Access *access_create(const char *api_key_file, const char *admin_key_file, Rates rates,
                      const char *const *origins, int origin_count, Error *error);
void access_destroy(Access *access);

/* Reads the key files again, and logs the outcome. One that is now bad keeps its earlier keys. */
void access_reload_keys(Access *access);

bool access_has_api_key(const Access *access);

typedef enum { FOR_ANYONE, FOR_CLIENTS, FOR_ADMINS } Audience;

/* It also sets the exchange's caller. */
bool access_check_key(Access *access, Exchange *exchange, Audience audience, Error *error);

/* Refuses a foreign page, and gives an allowed one the headers that let it read the answer. */
bool access_check_origin(const Access *access, Exchange *exchange, Error *error);

/* Returns false if the request is no CORS preflight. */
bool access_answer_preflight(Exchange *exchange);
