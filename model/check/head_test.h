/* Tests what the heads mean, on positions that are one move from won or lost. */
#pragma once

#include "model/model.h"

/* A head that reads such positions well is no longer a guess. A value that would read them well only in
 * another way becomes one, with a note that gives the manifest's line. Answers never change, and a network
 * that cannot tell won from lost is left as it is. */
bool head_test_run(Model *model, Error *error);
