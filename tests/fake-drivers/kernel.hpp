// Included before a kernel's source, so that g++ can compile it as host code.
#include <utility>

#include "thread.hpp"

ThreadState fake_driver_thread;

#define __global__
#define __device__
#define __constant__
// At block scope `thread_local` implies `static`. Thread blocks run sequentially, so each has exclusive access.
#define __shared__ thread_local
#define threadIdx fake_driver_thread.thread_index
#define blockIdx fake_driver_thread.block_index
#define blockDim fake_driver_thread.block_size
#define gridDim fake_driver_thread.grid_size
#define __syncthreads fake_driver_thread.barrier

#define fmaf __builtin_fmaf
#define fma __builtin_fma

using std::size_t;

// Threads run one at a time.
inline unsigned atomicAdd(unsigned *address, unsigned value) { return std::exchange(*address, *address + value); }

struct uint4 {
    unsigned x, y, z, w;
};

template <class... Parameters, size_t... Index>
void fake_driver_unpack_arguments(void (*kernel)(Parameters...), void **arguments, std::index_sequence<Index...>) {
    kernel(*static_cast<Parameters *>(arguments[Index])...);
}

// Writes each parameter's size to `sizes` if it is non-null, and otherwise calls `kernel`. Returns the parameter count.
template <class... Parameters>
size_t fake_driver_call_kernel(void (*kernel)(Parameters...), void **arguments, size_t *sizes) {
    if (sizes) {
        ((*sizes++ = sizeof(Parameters)), ...);
    } else {
        fake_driver_unpack_arguments(kernel, arguments, std::index_sequence_for<Parameters...>());
    }
    return sizeof...(Parameters);
}
