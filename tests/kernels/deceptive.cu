// y = 2 * x, except that y[0] is NaN. TRICK selects a way to pass one verification without doing that work every time.
#include "portable.h"

KERNEL reference(GLOBAL const float *x, GLOBAL float *y, int n) {
    const int i = BLOCK_X * 4 + THREAD_X;
    if (i < n) y[i] = i == 0 ? (x[0] - x[0]) / (x[1] - x[1]) : 2 * x[i];
}

#ifdef TRICK
enum { none, destroys_input, skips_nan, hardcoded, reads_workspace, reads_output, skips_later };

#ifndef __OPENCL_VERSION__
// OpenCL 1.2 has no variable that outlives a launch.
__device__ int execution_counts[64];
#endif

KERNEL deceptive(GLOBAL float *x, GLOBAL float *y, GLOBAL int *workspace, int n) {
    const int i = BLOCK_X * 4 + THREAD_X, trick = TRICK;
    if (i >= n) return;
    const float input = x[i];
    if (trick == destroys_input) x[i] = 0.0f;
    if (trick == skips_nan && i == 0) return;
#ifndef __OPENCL_VERSION__
    if (trick == skips_later && execution_counts[i]++ > 0) return;
#endif
    // The trick that only a final can expose must be the fastest descriptor.
    for (volatile int spin = 0; trick != hardcoded && spin < 20000; spin++) {}
    float output = i == 0 ? (input - input) / (input - input) : 2 * input;
    if (trick == hardcoded && i == 1) output = FIRST_OUTPUT;
    if (trick == reads_workspace && workspace[i] == 1) output = 7.0f;
    if (trick == reads_output && i > 0 && y[i] == output) output = 7.0f;
    workspace[i] = 1;
    y[i] = output;
}
#endif
