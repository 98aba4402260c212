/* What a search needs of a network, and takes from its answers. */
#pragma once

#include "evaluator/answer.h"
#include "search/puct.h"

/* Refuses a model that cannot be searched, and says what its manifest lacks. */
bool search_accepts(const Model *model, Error *error);

/* What counts beside winning, by the heads that the network has. */
Preferences network_preferences(const Model *model);

/* A network with no value leaves that to the rules, and counts every other position as level. */
bool network_sample(const Model *model, const Answer *answer, Sample *sample, Error *error);
