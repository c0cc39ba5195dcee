// A libcuda and libnvrtc that run no code, and only take time. A source's definitions COMPILE_US and KERNEL_US give the
// duration of its compilation and of its kernels. Preloading the library makes the host appear to have 16 cores.
//
// TIMED_DEVICE_COUNT is the number of GPUs. Each duration is appended to the file TIMED_USAGE_LOG.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

namespace {
using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

constexpr auto CONTEXT_CREATION_TIME = std::chrono::milliseconds(300);

// The time at which the queued work ends, and the sum of its durations, which events read.
Clock::time_point queue_end;
long device_clock_us = 0;

long read_definition(const std::string &source, const std::string &name) {
    const size_t index = source.find("#define " + name);
    return index == std::string::npos ? 0 : std::atol(source.c_str() + source.find(name, index) + name.size());
}

void log_usage(const char *resource, long duration_us) {
    static const int log = open(std::getenv("TIMED_USAGE_LOG"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (duration_us > 0) dprintf(log, "%s %ld\n", resource, duration_us);
}

template <class Value> int write_result(Value *out, Value value) { return *out = value, 0; }
} // namespace

#define DEFINE_NO_OP(name)                                                                                             \
    int name() { return 0; }
#define DEFINE_COPY(name)                                                                                              \
    int name(void *target, const void *source, size_t bytes) { return std::memcpy(target, source, bytes), 0; }

extern "C" {
int sched_getaffinity(pid_t, size_t bytes, cpu_set_t *mask) noexcept {
    CPU_ZERO_S(bytes, mask);
    for (int core = 0; core < 16; core++) CPU_SET_S(core, bytes, mask);
    return 0;
}

// A program is its source, which compiling replaces with the kernel's duration.
int nvrtcVersion(int *major, int *minor) { return *major = 13, *minor = 0, 0; }
int nvrtcCreateProgram(std::string **out, const char *source) { return write_result(out, new std::string(source)); }
int nvrtcDestroyProgram(std::string **program) { return delete *program, 0; }
int nvrtcCompileProgram(std::string *program) {
    const long duration_us = read_definition(*program, "COMPILE_US");
    std::this_thread::sleep_for(microseconds(duration_us));
    log_usage("compile", duration_us);
    return *program = std::to_string(read_definition(*program, "KERNEL_US")), 0;
}
int nvrtcGetLoweredName(void *, const char *name, const char **out) { return write_result(out, name); }
int nvrtcGetCUBINSize(const std::string *program, size_t *out) { return write_result(out, program->size() + 1); }
int nvrtcGetCUBIN(const std::string *program, char *out) { return std::strcpy(out, program->c_str()), 0; }
DEFINE_NO_OP(nvrtcAddNameExpression)
DEFINE_NO_OP(nvrtcGetProgramLogSize)
DEFINE_NO_OP(nvrtcGetProgramLog)

DEFINE_NO_OP(cuInit)
int cuDriverGetVersion(int *out) { return write_result(out, 13000); }
int cuDeviceGetCount(int *out) { return write_result(out, std::atoi(std::getenv("TIMED_DEVICE_COUNT"))); }
int cuDeviceGet(int *out, int ordinal) { return write_result(out, ordinal); }
int cuDeviceGetName(char *out) { return std::strcpy(out, "Simulated"), 0; }
int cuDeviceGetPCIBusId(char *out, int, int device) { return std::sprintf(out, "ffff:%02x:00.0", device), 0; }
int cuDeviceTotalMem_v2(size_t *out) { return write_result(out, size_t(1) << 30); }
int cuDeviceGetAttribute(int *out) { return write_result(out, 8); }
int cuDevicePrimaryCtxRetain() { return std::this_thread::sleep_for(CONTEXT_CREATION_TIME), 0; }
DEFINE_NO_OP(cuCtxSetCurrent)
DEFINE_NO_OP(cuCtxGetStreamPriorityRange)

int cuMemAlloc_v2(void **out, size_t bytes) { return write_result(out, std::malloc(bytes)); }
int cuMemFree_v2(void *address) { return std::free(address), 0; }
int cuMemHostAlloc(void **out, size_t bytes) { return cuMemAlloc_v2(out, bytes); }
int cuMemFreeHost(void *address) { return cuMemFree_v2(address); }
int cuMemHostGetDevicePointer_v2(void **out, void *address) { return write_result(out, address); }
DEFINE_COPY(cuMemcpyHtoDAsync_v2)
DEFINE_COPY(cuMemcpyDtoHAsync_v2)
DEFINE_COPY(cuMemcpyDtoDAsync_v2)
DEFINE_NO_OP(cuMemsetD8Async)

// The handle of a module and of its functions is the kernel's duration.
int cuModuleLoadData(long *out, const char *image) { return write_result(out, std::atol(image)); }
int cuModuleGetFunction(long *out, long module) { return write_result(out, module); }
DEFINE_NO_OP(cuModuleUnload)
DEFINE_NO_OP(cuModuleGetGlobal_v2)
int cuLaunchKernel(long duration_us) {
    log_usage("device", duration_us);
    queue_end = std::max(queue_end, Clock::now()) + microseconds(duration_us);
    return device_clock_us += duration_us, 0;
}

DEFINE_NO_OP(cuStreamCreate)
DEFINE_NO_OP(cuStreamCreateWithPriority)
DEFINE_NO_OP(cuStreamDestroy_v2)
int cuStreamSynchronize() { return std::this_thread::sleep_until(queue_end), 0; }
int cuEventCreate(long **out) { return write_result(out, new long); }
int cuEventDestroy_v2(const long *event) { return delete event, 0; }
int cuEventRecord(long *event) { return write_result(event, device_clock_us); }
int cuEventElapsedTime(float *out, const long *start, const long *end) {
    return write_result(out, float(*end - *start) / 1000);
}
}
