/* OpenBLAS, opened on first use. Linking it would start a thread for each core in every process,
 * and would make a missing library a loader error. */
#pragma once

/* Returns NULL once conv_blas can run, or else why it cannot. Any thread may call it. */
const char *blas_load(void);
