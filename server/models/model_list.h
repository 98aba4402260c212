/* The models that the served paths hold: which they are, and under what names. It loads none of them. */
#pragma once

#include "server/models/model_argument.h"
#include "server/models/served_file.h"

typedef struct {
    ModelArgument *arguments;
    int argument_count;
    ServedFile *first;
    bool scanned;
} ModelList;

/* The arguments are borrowed. Returns false without memory. */
bool model_list_start(ModelList *list, char *const *arguments, int count);
void model_list_clear(ModelList *list);

/* Adds what is new. It goes on after a failure, so that one bad name hides no other. */
bool model_list_scan(ModelList *list, Error *error);

/* The link to the file of that name, or else the one at the list's end. */
ServedFile **model_list_link(ModelList *list, const char *name);
