// What gputap adds to a report of PyTorch's allocator and to an allocation. Built as libc10_cuda.so, for benches/blocks.py.
#include <chrono>
#include <cstdint>
#include <initializer_list>

extern "C" int cuMemAlloc_v2(uint64_t *, uint64_t), cuMemFree_v2(uint64_t);

namespace c10 {
struct Device {
    char type, index;
};
void reportMemoryUsageToProfiler(void *, long, unsigned long, unsigned long, Device) {}
} // namespace c10

template <class Work> static double ns_each(int count, Work work) {
    auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / count;
}

// A step hands out 600 blocks, and takes them back.
extern "C" double reports() {
    static uint64_t pool;
    if (!pool) cuMemAlloc_v2(&pool, 1 << 30);
    return ns_each(10 * 1200, [] {
        for (int step = 0; step < 10; step++)
            for (long size : {4096, -4096})
                for (uint64_t at = 0; at < 600; at++)
                    c10::reportMemoryUsageToProfiler(reinterpret_cast<void *>(pool + at * 4096), size, 0, 0, {1, 0});
    });
}

extern "C" double allocations() {
    return ns_each(100, [] {
        for (uint64_t address, made = 0; made < 100; made++) cuMemAlloc_v2(&address, 4096), cuMemFree_v2(address);
    });
}
