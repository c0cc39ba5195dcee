// Features specific to HIP and CUDA: a template in a namespace, constant memory, standard headers, and more dynamic
// shared memory than CUDA's default limit.
#include <hip/hip_runtime.h>
#include <stdint.h>

__constant__ float weights[4];

namespace filters {
__constant__ int32_t offset[1];

template <typename Value, int WIDTH> __global__ void weigh(Value *y, uint64_t last) {
    extern __shared__ float tile[];
    tile[last - threadIdx.x] = weights[threadIdx.x % WIDTH];
    y[threadIdx.x] = tile[last - threadIdx.x] + offset[0];
}
} // namespace filters

extern "C" __global__ void reference(float *y) { y[threadIdx.x] = threadIdx.x % 4 * 0.5f + 7; }
