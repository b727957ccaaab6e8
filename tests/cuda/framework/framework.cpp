// Built under the file names by which gputap knows PyTorch and JAX, with the function that PyTorch's allocator calls.
namespace c10 {
struct Device {
    char type, index;
};
void reportMemoryUsageToProfiler(void *, long, unsigned long, unsigned long, Device) {}
} // namespace c10

extern "C" void report_block(unsigned long long address, long bytes) {
    c10::reportMemoryUsageToProfiler(reinterpret_cast<void *>(address), bytes, 0, 0, {1, 0});
}
