// Blocks the stream until the host has enqueued all timed work. The iteration limit, about one second of host memory
// reads, prevents a deadlock with a driver that blocks inside a launch. RDNA3 has no working clock64().
__global__ void gate(const volatile unsigned *signal, unsigned ticket) {
    for (unsigned reads = 0; reads < 1u << 20 && *signal != ticket; reads++) {
    }
}
