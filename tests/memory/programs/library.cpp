// Copied under the file names by which gputap knows its owners. As PyTorch's, it has a pool and reports the blocks in it.
#include <cstdint>

extern "C" int cuMemAlloc_v2(uint64_t *, uint64_t);

namespace c10 {
struct Device {
    char type, index;
};
void reportMemoryUsageToProfiler(void *, long, unsigned long, unsigned long, Device) {}
void reportOutOfMemoryToProfiler(long, unsigned long, unsigned long, Device) {}
} // namespace c10

extern "C" {
// 0 if that fails.
uint64_t allocate(uint64_t bytes) {
    uint64_t address;
    return cuMemAlloc_v2(&address, bytes) ? 0 : address;
}

// A negative size takes the block back.
void report_block(void *address, long bytes) { c10::reportMemoryUsageToProfiler(address, bytes, 0, 0, {1, 0}); }
void give_up(long bytes) { c10::reportOutOfMemoryToProfiler(bytes, 0, 0, {1, 0}); }
}
