/* Moves a model that runs in FP32 on the cpu backend to 16-bit products, where the options allow them and
 * they are close enough and quicker. */
#pragma once

#include "model/model.h"

/* The model's engine has passed its check, and is what the others are held to. It stays if none is better,
 * which is no failure. */
bool narrowing_try(Model *model, const ModelOptions *options, Error *error);
