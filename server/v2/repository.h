/* The bodies of Triton's model repository extension. */
#pragma once

#include "server/json/body.h"
#include "server/json/text_buffer.h"
#include "server/models/registry.h"

typedef enum { INDEX_ALL, INDEX_READY } IndexScope;

/* Checks the body of any of the three calls, which may be empty. Only the index has a use for `scope`. */
bool repository_read_request(const TextBuffer *text, MemoryLimit limit, IndexScope *scope, Error *error);

json_t *repository_index(Registry *registry, IndexScope scope);
