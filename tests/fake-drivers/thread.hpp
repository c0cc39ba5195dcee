// State shared by a kernel and the fake device: the current thread's indices, barrier function and shared memory.
#pragma once

struct Dim3 {
    unsigned x, y, z;
};

struct ThreadState {
    Dim3 thread_index, block_index, block_size, grid_size;
    void (*barrier)();
    char *dynamic_shared;
};
