// Sums n integers in two kernels: a partial sum for each block, and then the sum of the partial sums.
#include "portable.h"

KERNEL reference(GLOBAL const int *values, GLOBAL int *total, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += values[i];
    total[0] = sum;
}

// The reference is compiled without the parameters.
#ifdef BLOCK

// Each thread sums `each` values. If STRIDED, adjacent threads read adjacent values (coalesced, which suits a GPU);
// otherwise each thread reads a contiguous range, which suits a CPU.
KERNEL sum_blocks(GLOBAL const int *values, GLOBAL int *sums, int n, int each) {
    SHARED int partial[BLOCK];
    const int first = BLOCK_X * BLOCK * each + THREAD_X * (STRIDED ? 1 : each);
    int sum = 0;
    for (int i = 0; i < each; i++) {
        const int at = first + i * (STRIDED ? BLOCK : 1);
        if (at < n) sum += values[at];
    }
    partial[THREAD_X] = sum;
    SYNC();
    for (int active = BLOCK / 2; active > 0; active /= 2) {
        if (THREAD_X < active) partial[THREAD_X] += partial[THREAD_X + active];
        SYNC();
    }
    if (THREAD_X == 0) sums[BLOCK_X] = partial[0];
}
#endif
