// y = 2 * x + offsets, on buffers that are too large for the host to compare. FLAW selects a defect.
#include "portable.h"

enum { none, rounding, one_wrong, destroys_input, silent };

KERNEL large(GLOBAL float *x, GLOBAL int *offsets, GLOBAL float *y, int flaw) {
    const int i = BLOCK_X * 64 + THREAD_X;
    if (flaw == silent) return;
    y[i] = (2 * x[i] + offsets[i]) * (flaw == rounding ? 1.000001f : 1.0f);
    offsets[i]++;
    if (flaw == one_wrong && i == 1000000) y[i] += 1.0f;
    if (flaw == destroys_input && i == 77777) x[i] = -x[i];
}
