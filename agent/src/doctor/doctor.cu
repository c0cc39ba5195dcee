// Computes y = x + 1. `mode` selects the correct result or one of three faults.
#ifdef __OPENCL_VERSION__
#define KERNEL __kernel void
#define GLOBAL __global
#define THREAD ((int)get_global_id(0))
#else
#define KERNEL __global__ void
#define GLOBAL
#define THREAD ((int)(blockIdx.x * blockDim.x + threadIdx.x))
#endif

enum { correct, wrong, crash, hang };

KERNEL reference(GLOBAL const float *x, GLOBAL float *y) { y[THREAD] = 1.0f + x[THREAD]; }

KERNEL add_one(GLOBAL const float *x, GLOBAL volatile float *y, int mode) {
    if (mode == crash) *(GLOBAL volatile float *)(size_t)(mode * 8) = 0.0f;
    do y[THREAD] = x[THREAD] + (mode == wrong && THREAD == 77 ? 2.0f : 1.0f);
    while (mode == hang && y[THREAD] < 5.0f);
}
