// C = A B, all row-major. A block computes one TILE_M x TILE_N tile of C, and a thread WORK_M x WORK_N of its values.
#include "portable.h"

KERNEL reference(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c, int m, int n, int k) {
    const int row = BLOCK_Y, column = BLOCK_X * 64 + THREAD_X;
    if (column >= n) return;
    float sum = 0.0f;
    for (int i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + column];
    c[row * n + column] = sum;
}

// The reference is compiled without the parameters.
#ifdef TILE_M
#define THREADS_X (TILE_N / WORK_N)
#define THREADS_Y (TILE_M / WORK_M)

KERNEL gemm(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c, int m, int n, int k) {
    SHARED float a_tile[TILE_M][TILE_K];
    SHARED float b_tile[TILE_K][TILE_N];
    const int top = BLOCK_Y * TILE_M, left = BLOCK_X * TILE_N;
    const int thread = THREAD_Y * THREADS_X + THREAD_X;
    float sums[WORK_M][WORK_N] = {{0.0f}};

    for (int start = 0; start < k; start += TILE_K) {
        for (int i = thread; i < TILE_M * TILE_K; i += THREADS_X * THREADS_Y) {
            const int y = i / TILE_K, x = i % TILE_K;
            a_tile[y][x] = top + y < m && start + x < k ? a[(top + y) * k + start + x] : 0.0f;
        }
        for (int i = thread; i < TILE_K * TILE_N; i += THREADS_X * THREADS_Y) {
            const int y = i / TILE_N, x = i % TILE_N;
            b_tile[y][x] = start + y < k && left + x < n ? b[(start + y) * n + left + x] : 0.0f;
        }
        SYNC();
        for (int i = 0; i < TILE_K; i++)
            for (int y = 0; y < WORK_M; y++)
                for (int x = 0; x < WORK_N; x++)
                    sums[y][x] += a_tile[THREAD_Y * WORK_M + y][i] * b_tile[i][THREAD_X * WORK_N + x];
        SYNC();
    }

    for (int y = 0; y < WORK_M; y++)
        for (int x = 0; x < WORK_N; x++) {
            const int row = top + THREAD_Y * WORK_M + y, column = left + THREAD_X * WORK_N + x;
            if (row < m && column < n) c[row * n + column] = sums[y][x];
        }
}
#endif
