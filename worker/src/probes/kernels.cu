// The probes' kernels, for every backend.
#ifdef __OPENCL_VERSION__
#define KERNEL __kernel void
#define GLOBAL __global
#define THREAD ((unsigned)get_global_id(0))
#else
#define KERNEL __global__ void
#define GLOBAL
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#endif

KERNEL empty() {}

KERNEL copy(GLOBAL const uint4 *from, GLOBAL uint4 *to) { to[THREAD] = from[THREAD]; }

// Runs independent chains of multiply-adds. `factor` and `term` are 1 at run time, so the compiler cannot fold them,
// and the exact result verifies the operation count.
#define CHAINS 32
KERNEL multiply_add(GLOBAL float *sums, float factor, float term, int steps) {
    float chains[CHAINS], sum = 0.0f;
#pragma unroll
    for (int c = 0; c < CHAINS; c++) chains[c] = (float)(c + (THREAD & 1));
#pragma unroll 8
    for (int step = 0; step < steps; step++) {
#pragma unroll
        for (int c = 0; c < CHAINS; c++) chains[c] = chains[c] * factor + term;
    }
#pragma unroll
    for (int c = 0; c < CHAINS; c++) sum += chains[c];
    sums[THREAD] = sum;
}

// Each step depends on the previous one, so the time is proportional to `step_count`.
KERNEL spin(GLOBAL unsigned *result, unsigned step_count) {
    unsigned state = step_count;
    for (unsigned step = 0; step < step_count; step++) state = (state ^ state >> 7) * 0x9e3779b9u;
    *result = state;
}
