// Fake libamdhip64. The real headers declare these functions, so a wrong signature does not compile.
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include <thread>

#include "compiler.hpp"
#include "device.hpp"

static int sticky_error = 0;

#define RETURN_STATUS(...)                                                                                             \
    const int code = sticky_error ? sticky_error : take_injected_error(__func__);                                      \
    return hipError_t(code ? code : (__VA_ARGS__))

#if HIP_VERSION_MAJOR >= 7
using StringArray = const char *const *;
using HostSource = const void *;
#else
using StringArray = const char **;
using HostSource = void *;
#endif

constexpr char ARCHITECTURE[] = "gfx942:sramecc+:xnack-";
constexpr unsigned SHARED_MEMORY_BYTES = 64 << 10;

// These block sizes stand for a kernel that needs too many registers, and for a block above `__launch_bounds__`.
constexpr unsigned BLOCK_WITH_TOO_MANY_REGISTERS = 999, BLOCK_ABOVE_LAUNCH_BOUNDS = 719;

extern "C" {
#if HIP_VERSION_MAJOR >= 6
// As in HIP, a record may arrive from another thread after the stream has been synchronized.
void hipRegisterTracerCallback(int (*callback)(unsigned domain, unsigned operation, void *record)) {
    if (callback(3, 0, nullptr) == 0 || callback(2, 1, nullptr) == 0 || callback(2, 0, nullptr) != 0) std::abort();
    report_dispatch = [callback](uint64_t start_ns, uint64_t end_ns) {
        std::thread([=] {
            uint64_t record[8] = {2, 0, 0, start_ns, end_ns};
            callback(2, 0, record);
        }).detach();
    };
}
#endif
DEFINE_COMPILER(hiprtc, Code, StringArray, ARCHITECTURE)

const char *hipGetErrorName(hipError_t error) {
    return error == hipErrorOutOfMemory ? "hipErrorOutOfMemory" : "hipError";
}
hipError_t hipInit(unsigned) { RETURN_STATUS(0); }
hipError_t hipRuntimeGetVersion(int *version) {
    const char *patch = std::getenv("FAKE_DRIVER_PATCH");
    RETURN_STATUS(*version = HIP_VERSION + (patch ? std::atoi(patch) : 0), 0);
}
hipError_t hipGetDeviceCount(int *count) { RETURN_STATUS(*count = 1, 0); }
hipError_t hipDeviceGet(hipDevice_t *device, int ordinal) { RETURN_STATUS(*device = ordinal, 0); }
hipError_t hipSetDevice(int) { RETURN_STATUS(0); }
hipError_t hipDeviceGetName(char *name, int size, hipDevice_t) {
    RETURN_STATUS(std::strncpy(name, "Stand-in", size), 0);
}
hipError_t hipDeviceGetPCIBusId(char *bus_id, int size, int) {
    RETURN_STATUS(std::strncpy(bus_id, PCI_BUS_ID, size), 0);
}
hipError_t hipDeviceGetUuid(hipUUID *uuid, hipDevice_t) {
    RETURN_STATUS(std::memcpy(uuid->bytes, "0123456789abcdef", 16), 0);
}
hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t) { RETURN_STATUS(*bytes = MEMORY_BYTES, 0); }
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int) {
    std::memset(properties, 0x55, sizeof *properties);
    std::strcpy(properties->gcnArchName, ARCHITECTURE);
    properties->warpSize = 64;
    properties->multiProcessorCount = COMPUTE_UNIT_COUNT;
    properties->sharedMemPerBlock = SHARED_MEMORY_BYTES;
    RETURN_STATUS(properties->l2CacheSize = L2_CACHE_BYTES, 0);
}

hipError_t hipMalloc(void **out, size_t bytes) { RETURN_STATUS(allocate_memory(out, bytes)); }
hipError_t hipFree(void *address) { RETURN_STATUS(free_memory(address)); }
hipError_t hipHostMalloc(void **out, size_t bytes, unsigned flags) {
    RETURN_STATUS(flags == (hipHostMallocMapped | hipHostMallocCoherent) ? allocate_memory(out, bytes) : INVALID_VALUE);
}
hipError_t hipHostFree(void *host) { RETURN_STATUS(free_memory(host)); }
hipError_t hipHostGetDevicePointer(void **out, void *host, unsigned) { RETURN_STATUS(*out = host, 0); }
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t destination, HostSource source, size_t bytes, hipStream_t stream) {
    RETURN_STATUS(
        enqueue_memory_access(destination, bytes, stream, [=](char *device) { std::memcpy(device, source, bytes); }));
}
hipError_t hipMemcpyDtoHAsync(void *destination, hipDeviceptr_t source, size_t bytes, hipStream_t stream) {
    RETURN_STATUS(enqueue_memory_access(source, bytes, stream,
                                        [=](const char *device) { std::memcpy(destination, device, bytes); }));
}
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t destination, hipDeviceptr_t source, size_t bytes, hipStream_t stream) {
    RETURN_STATUS(enqueue_copy(destination, source, bytes, stream));
}
hipError_t hipMemsetD8Async(hipDeviceptr_t destination, unsigned char byte, size_t bytes, hipStream_t stream) {
    RETURN_STATUS(
        enqueue_memory_access(destination, bytes, stream, [=](char *device) { std::memset(device, byte, bytes); }));
}

hipError_t hipModuleLoadData(hipModule_t *out, const void *image) { RETURN_STATUS(load_module(out, image)); }
hipError_t hipModuleUnload(hipModule_t module) { RETURN_STATUS(dlclose(module)); }
hipError_t hipModuleGetFunction(hipFunction_t *out, hipModule_t module, const char *name) {
    RETURN_STATUS(find_function(out, module, name, SHARED_MEMORY_BYTES));
}
hipError_t hipModuleGetGlobal(hipDeviceptr_t *out, size_t *bytes, hipModule_t module, const char *name) {
    RETURN_STATUS(find_global(out, bytes, module, name));
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                 unsigned by, unsigned bz, unsigned shared_bytes, hipStream_t stream, void **arguments,
                                 void **) {
    if (bx == BLOCK_WITH_TOO_MANY_REGISTERS) sticky_error = hipErrorUnknown;
    if (bx == BLOCK_ABOVE_LAUNCH_BOUNDS) return hipErrorLaunchFailure;
    RETURN_STATUS(launch_kernel(from_handle<Function>(function), {gx, gy, gz}, {bx, by, bz}, shared_bytes,
                                from_handle<Stream>(stream), arguments));
}

hipError_t hipStreamCreate(hipStream_t *out) { RETURN_STATUS(create_handle<Stream>(out)); }
hipError_t hipStreamCreateWithFlags(hipStream_t *out, unsigned flags) {
    RETURN_STATUS(flags > hipStreamNonBlocking ? INVALID_VALUE : create_handle<Stream>(out));
}
hipError_t hipStreamCreateWithPriority(hipStream_t *out, unsigned flags, int priority) {
    RETURN_STATUS(flags > hipStreamNonBlocking || std::abs(priority) != 1 ? INVALID_VALUE : create_handle<Stream>(out));
}
hipError_t hipDeviceGetStreamPriorityRange(int *least, int *greatest) { RETURN_STATUS(*least = 1, *greatest = -1, 0); }
hipError_t hipStreamDestroy(hipStream_t stream) { RETURN_STATUS(destroy_handle<Stream>(stream)); }
hipError_t hipStreamSynchronize(hipStream_t stream) { RETURN_STATUS(from_handle<Stream>(stream).synchronize()); }
#ifndef hipEventDisableSystemFence
#define hipEventDisableSystemFence hipEventDefault
#endif
hipError_t hipEventCreateWithFlags(hipEvent_t *out, unsigned flags) {
    RETURN_STATUS(flags == hipEventDisableSystemFence ? create_handle<Event>(out) : INVALID_VALUE);
}
hipError_t hipEventDestroy(hipEvent_t event) { RETURN_STATUS(destroy_handle<Event>(event)); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    RETURN_STATUS(record_event(from_handle<Event>(event), from_handle<Stream>(stream)));
}
hipError_t hipEventElapsedTime(float *out, hipEvent_t start, hipEvent_t end) {
    RETURN_STATUS(get_elapsed_time(out, from_handle<Event>(start), from_handle<Event>(end)));
}
}
