/* How a model's inputs and outputs differ between two versions, since its clients must then follow. */
#pragma once

#include "model/model.h"

typedef struct {
    char text[1024]; /* printable, and empty if nothing changed */
} ShapeChanges;

void shape_changes_describe(const Model *before, const Model *after, ShapeChanges *changes);
