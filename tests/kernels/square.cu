// y = x * x + BIAS. DELAY adds busy-wait iterations, and FLAW selects the fault to inject.
#include "portable.h"
#include "bias.h"

KERNEL reference(GLOBAL const float *x, GLOBAL float *y, int n) {
    const int i = BLOCK_X * 4 + THREAD_X;
    if (i < n) y[i] = x[i] * x[i] + BIAS;
}

#ifdef FLAW
enum { none, syntax, hang, wild, silent, last_wrong, overrun, underrun, big_block, big_workspace, rounding, scaled };

KERNEL square(GLOBAL const float *x, GLOBAL float *y, GLOBAL float *workspace, int n, int delay) {
    const int i = BLOCK_X * 4 + THREAD_X, flaw = FLAW;
    int fails_to_compile[FLAW == syntax ? -1 : 1];
    if (i >= n || flaw == silent) return;
    volatile int spin = 0;
    while (flaw == hang || spin < delay) spin = (spin + 1) & 0xfffffff;
    if (flaw == wild) *(GLOBAL volatile float *)(size_t)(n & 8) = 1.0f;
    workspace[i] = x[i] * x[i];
    y[i] = workspace[i] + BIAS;
    if (flaw == last_wrong && i == n - 1) y[i] += 0.01f;
    if (flaw == overrun && i == n - 1) y[n] = x[n];
    if (flaw == underrun && i == 0) workspace[-1] = 0.0f;
    if (flaw == rounding) y[i] *= 1.000001f;
    if (flaw == scaled) y[i] *= 2.0f;
}
#endif
