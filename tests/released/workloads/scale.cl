#include "factor.h"

__kernel void scale(__global const float *x, __global float *y, int n) {
    const int i = get_global_id(0);
    if (i < n) y[i] = FACTOR * x[i] + (BLOCK == 16);
}

__kernel void reference(__global const float *x, __global float *y, int n) {
    const int i = get_global_id(0);
    if (i < n) y[i] = FACTOR * x[i];
}
