// Fake libcuda and libnvrtc. The real headers declare these functions and map them to their versioned symbol names.
// The same library serves as libcupti and libnvidia-ml.
#include <cuda.h>
#include <nvrtc.h>

#include <csetjmp>
#include <csignal>

#include "compiler.hpp"
#include "device.hpp"
#include "fake_cupti.hpp"
#include "fake_nvml.hpp"

// As in CUDA, a kernel fault is sticky (every later call returns it), and most calls require a current context.
static int sticky_error = 0;
static CUcontext current_context = nullptr;

#define RETURN_STATUS(...)                                                                                             \
    const int code = sticky_error ? sticky_error : take_injected_error(__func__);                                      \
    return CUresult(code ? code : (__VA_ARGS__))
#define RETURN_STATUS_IN_CONTEXT(...) RETURN_STATUS(current_context ? (__VA_ARGS__) : int(CUDA_ERROR_INVALID_CONTEXT))

constexpr int SHARED_MEMORY_BYTES = 227 << 10;

static int synchronize_catching_segfault(Stream &stream) {
    static sigjmp_buf fault_jump_buffer;
    if (sigsetjmp(fault_jump_buffer, 1)) return sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
    const auto previous_handler = std::signal(SIGSEGV, [](int) { siglongjmp(fault_jump_buffer, 1); });
    stream.synchronize();
    return std::signal(SIGSEGV, previous_handler), 0;
}

extern "C" {
DEFINE_COMPILER(nvrtc, CUBIN, const char *const *, "sm_90")

CUresult cuGetErrorName(CUresult error, const char **name) {
    return *name = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR", CUDA_SUCCESS;
}
CUresult cuInit(unsigned) { RETURN_STATUS(0); }
CUresult cuDriverGetVersion(int *version) { RETURN_STATUS(*version = CUDA_VERSION, 0); }
CUresult cuDeviceGetCount(int *count) { RETURN_STATUS(*count = 1, 0); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { RETURN_STATUS(*device = ordinal, 0); }
CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice) {
    RETURN_STATUS(nvml::register_context(), create_handle<int>(out));
}
CUresult cuCtxSetCurrent(CUcontext context) { RETURN_STATUS(current_context = context, 0); }
CUresult cuDeviceGetName(char *name, int size, CUdevice) { RETURN_STATUS(std::strncpy(name, "Stand-in", size), 0); }
CUresult cuDeviceGetPCIBusId(char *bus_id, int size, CUdevice) {
    RETURN_STATUS(std::strncpy(bus_id, PCI_BUS_ID, size), 0);
}
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice) { RETURN_STATUS(std::memset(uuid->bytes, 0xab, 16), 0); }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { RETURN_STATUS(*bytes = MEMORY_BYTES, 0); }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    static const std::map<CUdevice_attribute, int> attribute_values = {
        {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, COMPUTE_UNIT_COUNT},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, L2_CACHE_BYTES},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, SHARED_MEMORY_BYTES},
    };
    RETURN_STATUS(*value = attribute_values.at(attribute), 0);
}

CUresult cuMemAlloc(CUdeviceptr *out, size_t bytes) { RETURN_STATUS_IN_CONTEXT(allocate_memory(out, bytes)); }
CUresult cuMemFree(CUdeviceptr address) { RETURN_STATUS_IN_CONTEXT(free_memory(address)); }
CUresult cuMemHostAlloc(void **out, size_t bytes, unsigned flags) {
    RETURN_STATUS_IN_CONTEXT(flags == CU_MEMHOSTALLOC_DEVICEMAP ? allocate_memory(out, bytes) : INVALID_VALUE);
}
CUresult cuMemFreeHost(void *host) { RETURN_STATUS_IN_CONTEXT(free_memory(host)); }
CUresult cuMemHostGetDevicePointer(CUdeviceptr *out, void *host, unsigned) {
    RETURN_STATUS_IN_CONTEXT(*out = reinterpret_cast<CUdeviceptr>(host), 0);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr destination, const void *source, size_t bytes, CUstream stream) {
    RETURN_STATUS_IN_CONTEXT(
        enqueue_memory_access(destination, bytes, stream, [=](char *device) { std::memcpy(device, source, bytes); }));
}
CUresult cuMemcpyDtoHAsync(void *destination, CUdeviceptr source, size_t bytes, CUstream stream) {
    RETURN_STATUS_IN_CONTEXT(enqueue_memory_access(
        source, bytes, stream, [=](const char *device) { std::memcpy(destination, device, bytes); }));
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr destination, CUdeviceptr source, size_t bytes, CUstream stream) {
    RETURN_STATUS_IN_CONTEXT(enqueue_copy(destination, source, bytes, stream));
}
CUresult cuMemsetD8Async(CUdeviceptr destination, unsigned char byte, size_t bytes, CUstream stream) {
    RETURN_STATUS_IN_CONTEXT(
        enqueue_memory_access(destination, bytes, stream, [=](char *device) { std::memset(device, byte, bytes); }));
}

CUresult cuModuleLoadData(CUmodule *out, const void *image) { RETURN_STATUS_IN_CONTEXT(load_module(out, image)); }
CUresult cuModuleUnload(CUmodule module) { RETURN_STATUS_IN_CONTEXT(dlclose(module)); }
CUresult cuModuleGetFunction(CUfunction *out, CUmodule module, const char *name) {
    RETURN_STATUS_IN_CONTEXT(find_function(out, module, name, 48 << 10));
}
CUresult cuModuleGetGlobal(CUdeviceptr *out, size_t *bytes, CUmodule module, const char *name) {
    RETURN_STATUS_IN_CONTEXT(find_global(out, bytes, module, name));
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    const bool is_valid = attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= SHARED_MEMORY_BYTES;
    RETURN_STATUS_IN_CONTEXT(is_valid ? (from_handle<Function>(function).dynamic_shared_limit = value, 0)
                                      : INVALID_VALUE);
}
CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared_bytes, CUstream stream, void **arguments, void **) {
    RETURN_STATUS_IN_CONTEXT(launch_kernel(from_handle<Function>(function), {gx, gy, gz}, {bx, by, bz}, shared_bytes,
                                           from_handle<Stream>(stream), arguments));
}

CUresult cuStreamCreate(CUstream *out, unsigned flags) {
    RETURN_STATUS_IN_CONTEXT(flags > CU_STREAM_NON_BLOCKING ? INVALID_VALUE : create_handle<Stream>(out));
}
CUresult cuStreamCreateWithPriority(CUstream *out, unsigned, int) {
    RETURN_STATUS_IN_CONTEXT(create_handle<Stream>(out));
}
CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    RETURN_STATUS_IN_CONTEXT(*least = 0, *greatest = -5, 0);
}
CUresult cuStreamDestroy(CUstream stream) { RETURN_STATUS_IN_CONTEXT(destroy_handle<Stream>(stream)); }
CUresult cuStreamSynchronize(CUstream stream) {
    RETURN_STATUS_IN_CONTEXT(synchronize_catching_segfault(from_handle<Stream>(stream)));
}
CUresult cuEventCreate(CUevent *out, unsigned) { RETURN_STATUS_IN_CONTEXT(create_handle<Event>(out)); }
CUresult cuEventDestroy(CUevent event) { RETURN_STATUS_IN_CONTEXT(destroy_handle<Event>(event)); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
    RETURN_STATUS_IN_CONTEXT(record_event(from_handle<Event>(event), from_handle<Stream>(stream)));
}
CUresult cuEventElapsedTime(float *out, CUevent start, CUevent end) {
    RETURN_STATUS_IN_CONTEXT(get_elapsed_time(out, from_handle<Event>(start), from_handle<Event>(end)));
}
}
