// Presents the system's OpenCL devices as GPUs. Every other function is that of libOpenCL, which this library links to.
#include <cstdint>

#include "device.hpp"

constexpr unsigned CL_DEVICE_TYPE = 0x1000;
constexpr uint64_t CL_DEVICE_TYPE_GPU = 1 << 2;

#define CALL_REAL(function, ...)                                                                                       \
    reinterpret_cast<decltype(&function)>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #function))(__VA_ARGS__)

extern "C" {
int clGetDeviceInfo(void *device, unsigned name, size_t size, void *value, size_t *returned_size) {
    const int status = CALL_REAL(clGetDeviceInfo, device, name, size, value, returned_size);
    if (name == CL_DEVICE_TYPE && value) *static_cast<uint64_t *>(value) = CL_DEVICE_TYPE_GPU;
    return status;
}

void *clCreateProgramWithBinary(void *context, unsigned device_count, void *devices, void *lengths, void *binaries,
                                void *statuses, int *status) {
    take_injected_error(__func__);
    return CALL_REAL(clCreateProgramWithBinary, context, device_count, devices, lengths, binaries, statuses, status);
}
}
