// Fake libnvidia-ml. It lists each process that has a context, twice, as the real one may.
//
// With the control file `mps` those are the clients of an MPS server. The control file `hidden_load` has the
// utilisation and the MiB of memory of a process in another PID namespace, which is not listed.
#pragma once

#include <fcntl.h>
#include <nvml.h>
#include <sys/file.h>

#include <filesystem>

#include "device.hpp"

namespace nvml {
constexpr unsigned MPS_SERVER_PID = 1;
constexpr unsigned long long CONTEXT_BYTES = 400 << 20;

// The lock ends with the process, even if that is killed.
inline void register_context() {
    const std::string path = get_control_path("context-" + std::to_string(getpid()));
    flock(open(path.c_str(), O_CREAT | O_RDONLY | O_CLOEXEC, 0644), LOCK_EX);
}

inline std::vector<unsigned> list_contexts() {
    std::vector<unsigned> pids;
    std::error_code error;
    for (const auto &entry : std::filesystem::directory_iterator(get_control_path(""), error)) {
        unsigned pid;
        if (std::sscanf(entry.path().filename().c_str(), "context-%u", &pid) != 1) continue;
        const int file = open(entry.path().c_str(), O_RDONLY | O_CLOEXEC);
        if (flock(file, LOCK_SH | LOCK_NB) != 0) pids.push_back(pid);
        close(file);
    }
    return pids;
}

inline std::pair<unsigned, unsigned long long> read_hidden_load() {
    unsigned utilization = 0;
    unsigned long long mebibytes = 0;
    std::ifstream(get_control_path("hidden_load")) >> utilization >> mebibytes;
    return {utilization, mebibytes << 20};
}

inline nvmlReturn_t write_processes(const std::vector<unsigned> &pids, unsigned *count, nvmlProcessInfo_t *processes) {
    if (std::exchange(*count, 2 * pids.size()) < 2 * pids.size()) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (size_t i = 0; i < *count; i++) processes[i] = {pids[i / 2], CONTEXT_BYTES, ~0u, ~0u};
    return NVML_SUCCESS;
}
} // namespace nvml

extern "C" {
nvmlReturn_t nvmlInit() { return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char *, nvmlDevice_t *out) {
    return nvmlReturn_t(create_handle<int>(out));
}
nvmlReturn_t nvmlSystemGetProcessName(unsigned pid, char *name, unsigned size) {
    return std::strncpy(name, pid == nvml::MPS_SERVER_PID ? "nvidia-cuda-mps-server" : "worker", size), NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t, unsigned *count, nvmlProcessInfo_t *processes) {
    const auto pids = has_control_file("mps") ? std::vector{nvml::MPS_SERVER_PID} : nvml::list_contexts();
    return nvml::write_processes(pids, count, processes);
}
nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses(nvmlDevice_t, unsigned *count, nvmlProcessInfo_t *processes) {
    const auto pids = has_control_file("mps") ? nvml::list_contexts() : std::vector<unsigned>();
    return nvml::write_processes(pids, count, processes);
}
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t, nvmlMemory_v2_t *memory) {
    return memory->used = nvml::CONTEXT_BYTES * nvml::list_contexts().size() + nvml::read_hidden_load().second,
           NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t, nvmlUtilization_t *rates) {
    take_injected_error(__func__);
    return *rates = {nvml::read_hidden_load().first, 0}, NVML_SUCCESS;
}
}
