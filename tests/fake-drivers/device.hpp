// Fake GPU for tests. Device memory is host memory, threads are fibers, and a stream executes when synchronized.
// It verifies API calls, arguments and launch dimensions. It does not model timing or a real driver's behaviour.
//
// A control file named after an API function contains the error codes that its next calls return. If the control file
// `calls` exists, each call appends its function name to it.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "control.hpp"
#include "thread.hpp"

constexpr size_t MEMORY_BYTES = 256 << 20, L2_CACHE_BYTES = 1 << 20;
constexpr int COMPUTE_UNIT_COUNT = 1;
constexpr char PCI_BUS_ID[] = "0000:0A:00.0";
enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_IMAGE = 200, NOT_FOUND = 500, NOT_READY = 600 };

inline int take_injected_error(const char *function) {
    if (has_control_file("calls"))
        std::ofstream(get_control_path("calls"), std::ios::app) << function + std::string("\n");
    int code = 0;
    std::string remaining_codes;
    if (std::ifstream file(get_control_path(function)); file >> code) {
        unlink(get_control_path(function).c_str());
        if (std::getline(file, remaining_codes)) std::ofstream(get_control_path(function)) << remaining_codes;
    }
    return code;
}

// A tracer sets this. It receives the start and end of each kernel.
inline std::function<void(uint64_t, uint64_t)> report_dispatch;

inline uint64_t read_clock_ns() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

// The control file `dispatch_ns` sets the duration that is reported for every kernel.
inline void trace_dispatch(uint64_t start_ns) {
    uint64_t duration_ns = read_clock_ns() - start_ns;
    if (std::ifstream file(get_control_path("dispatch_ns")); file) file >> duration_ns;
    if (report_dispatch) report_dispatch(start_ns, start_ns + duration_ns);
}

struct Stream {
    std::vector<std::function<void()>> queue;

    int enqueue(std::function<void()> operation) { return queue.push_back(std::move(operation)), 0; }

    int synchronize() {
        for (const auto &operation : queue) operation();
        return queue.clear(), 0;
    }
};

struct Event {
    std::chrono::steady_clock::time_point timestamp;
};

struct Function {
    size_t (*entry_point)(void **, size_t *);
    ThreadState *thread;
    unsigned dynamic_shared_limit;
};

template <class Type, class Handle> Type &from_handle(Handle handle) { return *reinterpret_cast<Type *>(handle); }
template <class Type, class Handle> int create_handle(Handle *out) {
    return *out = reinterpret_cast<Handle>(new Type()), 0;
}
template <class Type, class Handle> int destroy_handle(Handle handle) { return delete &from_handle<Type>(handle), 0; }

// Maps the start address of each device allocation to its size in bytes.
inline std::map<char *, size_t> allocations;

template <class Address> int allocate_memory(Address *out, size_t bytes) {
    if (bytes > MEMORY_BYTES) return OUT_OF_MEMORY;
    char *start = static_cast<char *>(std::aligned_alloc(4096, (bytes + 4095) / 4096 * 4096));
    return allocations[start] = bytes, *out = reinterpret_cast<Address>(start), 0;
}

template <class Address> int free_memory(Address address) {
    return allocations.erase(&from_handle<char>(address)) ? (std::free(&from_handle<char>(address)), 0) : INVALID_VALUE;
}

// Enqueues `operation` on `stream`. Returns INVALID_VALUE unless `bytes` bytes at `address` are within one allocation.
template <class Address, class Handle, class Operation>
int enqueue_memory_access(Address address, size_t bytes, Handle stream, Operation operation) {
    char *start = &from_handle<char>(address);
    auto allocation = allocations.upper_bound(start);
    if (allocation == allocations.begin() || (--allocation, start + bytes > allocation->first + allocation->second))
        return INVALID_VALUE;
    return from_handle<Stream>(stream).enqueue([=] { operation(start); });
}

template <class Address, class Handle> int enqueue_copy(Address target, Address source, size_t bytes, Handle stream) {
    const char *source_bytes = &from_handle<char>(source);
    const auto copy_bytes = [=](char *device) { std::memcpy(device, source_bytes, bytes); };
    return enqueue_memory_access(target, bytes, stream, copy_bytes);
}

template <class Module> int load_module(Module *out, const void *image) {
    *out = static_cast<Module>(dlopen(static_cast<const char *>(image), RTLD_NOW));
    return *out ? 0 : INVALID_IMAGE;
}

template <class Handle> int find_function(Handle *out, void *module, const char *name, unsigned dynamic_shared_limit) {
    auto entry_point = reinterpret_cast<decltype(Function::entry_point)>(dlsym(module, name));
    if (!entry_point) return NOT_FOUND;
    auto *thread = static_cast<ThreadState *>(dlsym(module, "fake_driver_thread"));
    return *out = reinterpret_cast<Handle>(new Function{entry_point, thread, dynamic_shared_limit}), 0;
}

template <class Address> int find_global(Address *out, size_t *bytes, void *module, const char *name) {
    void *address = dlsym(module, name), *symbol = nullptr;
    Dl_info info;
    if (!address || !dladdr1(address, &info, &symbol, RTLD_DL_SYMENT)) return NOT_FOUND;
    *bytes = allocations[static_cast<char *>(address)] = static_cast<ElfW(Sym) *>(symbol)->st_size;
    return *out = reinterpret_cast<Address>(address), 0;
}

inline int record_event(Event &event, Stream &stream) {
    event = {};
    return stream.enqueue([&event] { event.timestamp = std::chrono::steady_clock::now(); });
}

inline int get_elapsed_time(float *milliseconds, const Event &start, const Event &end) {
    *milliseconds = std::chrono::duration<float, std::milli>(end.timestamp - start.timestamp).count();
    return end.timestamp == Event().timestamp ? NOT_READY : 0;
}

namespace fibers {
struct Fiber {
    ucontext_t context;
    bool is_finished;
    char stack[32 << 10];
};

inline Fiber pool[1024];
inline ucontext_t scheduler_context;
inline Fiber *current_fiber;
inline std::function<void()> kernel_body;
inline bool reached_barrier;

inline void run_block(ThreadState &thread) {
    const Dim3 size = thread.block_size;
    const unsigned thread_count = size.x * size.y * size.z;
    const auto set_thread_index = [&](unsigned i) {
        thread.thread_index = {i % size.x, i / size.x % size.y, i / size.x / size.y};
    };
    const auto create_fiber = [](unsigned i) {
        getcontext(&pool[i].context);
        pool[i].context.uc_stack = {pool[i].stack, 0, sizeof pool[i].stack};
        pool[i].context.uc_link = &scheduler_context;
        pool[i].is_finished = false;
        makecontext(&pool[i].context, [] { kernel_body(), current_fiber->is_finished = true; }, 0);
    };
    const auto resume_fiber = [&](unsigned i) {
        set_thread_index(i), current_fiber = &pool[i], swapcontext(&scheduler_context, &pool[i].context);
    };
    thread.barrier = [] { reached_barrier = true, swapcontext(&current_fiber->context, &scheduler_context); };
    reached_barrier = false;
    create_fiber(0), resume_fiber(0);
    // If thread 0 reached no barrier, no other thread will, so they run as plain calls without fibers.
    for (unsigned i = 1; i < thread_count; i++)
        reached_barrier ? (create_fiber(i), resume_fiber(i)) : (set_thread_index(i), kernel_body());
    while (!pool[0].is_finished) {
        for (unsigned i = 0; i < thread_count; i++) resume_fiber(i);
    }
}
} // namespace fibers

inline int launch_kernel(const Function &function, Dim3 grid, Dim3 block, unsigned shared_bytes, Stream &stream,
                         void **caller_arguments) {
    if (size_t(block.x) * block.y * block.z > 1024 || shared_bytes > function.dynamic_shared_limit)
        return INVALID_VALUE;
    // Copy the arguments at launch, as a real driver does: the caller may free them before the kernel executes.
    size_t sizes[32];
    std::vector<std::array<size_t, 2>> values(function.entry_point(nullptr, sizes));
    for (size_t i = 0; i < values.size(); i++) std::memcpy(&values[i], caller_arguments[i], sizes[i]);
    return stream.enqueue([=]() mutable {
        const uint64_t start_ns = read_clock_ns();
        std::vector<void *> arguments(values.size());
        for (size_t i = 0; i < values.size(); i++) arguments[i] = &values[i];
        std::vector<char> dynamic_shared(shared_bytes);
        fibers::kernel_body = [=]() mutable { function.entry_point(arguments.data(), nullptr); };
        for (size_t i = 0; i < size_t(grid.x) * grid.y * grid.z; i++) {
            const Dim3 block_index = {unsigned(i % grid.x), unsigned(i / grid.x % grid.y),
                                      unsigned(i / grid.x / grid.y)};
            *function.thread = {{}, block_index, block, grid, nullptr, dynamic_shared.data()};
            fibers::run_block(*function.thread);
        }
        trace_dispatch(start_ns);
    });
}
