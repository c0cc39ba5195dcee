// Reverses each block of a packed input into an accumulator, exercising most workload features.
#include "portable.h"
#include <constants.h>

KERNEL pack(GLOBAL const unsigned char *raw, GLOBAL const short *ramp, GLOBAL int *packed) {
    const int i = BLOCK_X * 8 + THREAD_X;
    packed[i] = raw[i] + ramp[i];
}

#ifdef __OPENCL_VERSION__
KERNEL mirror_8(GLOBAL const int *packed, GLOBAL int *sum, GLOBAL int *runs, long wide, double real, SHARED int *tile) {
#else
KERNEL mirror_8(const int *packed, int *sum, int *runs, long wide, double real) {
    extern __shared__ int tile[];
#endif
    const int i = BLOCK_X * 8 + THREAD_X;
    tile[THREAD_X] = packed[i];
    SYNC();
    sum[i] += (TYPE)tile[7 - THREAD_X] * FACTOR + (wide >> 40) + (int)real + SIZE + FROM_OPTIONS;
    // Unless `runs` is restored, the second execution crashes.
    if (runs[i]++ != 0) *(GLOBAL volatile int *)(size_t)(i & 4) = 1;
}

KERNEL idle(GLOBAL int *sum) {}

KERNEL reference(GLOBAL int *sum) {
    const int i = BLOCK_X, mirrored = i / 8 * 8 + 7 - i % 8;
    sum[i] = 5 + ('a' + mirrored - 3 * mirrored) * 3 + 2 + 9 + 16 + 100;
}
