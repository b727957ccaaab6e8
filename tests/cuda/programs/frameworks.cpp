// Memory as frameworks use it: many tensors in one allocation, with stale bytes between them.
#include "scenario.h"
#include <dlfcn.h>
#include <initializer_list>
#include <math.h>
#include <unistd.h>

constexpr size_t POOL = 1 << 20, TENSOR = 1024, TENSOR_BYTES = TENSOR * sizeof(float);
constexpr unsigned MADE_NAN = 0x7fffffff;

// Its file name makes gputap take later allocations for pools.
static void *load_framework(const char *name) {
    char path[64];
    snprintf(path, sizeof path, "$ORIGIN/%s", name);
    void *library = dlopen(path, RTLD_NOW);
    ASSERT(library);
    return library;
}

static CUdeviceptr pool_of(unsigned stale) {
    CUdeviceptr pool = floats(POOL / sizeof(float));
    OK(cuMemsetD32_v2(pool, stale, POOL / sizeof(float)));
    return pool;
}

DUMPS(reported_blocks) {
    auto report = reinterpret_cast<void (*)(CUdeviceptr, long)>(dlsym(load_framework("libc10_cuda.so"), "report_block"));
    CUdeviceptr pool = pool_of(MADE_NAN), in = pool + 512, out = pool + 65536;
    CUstream stream = new_stream(0);
    report(in, TENSOR_BYTES), report(out, TENSOR_BYTES);
    OK(LAUNCH(ramp, stream, in, 1.f, int(TENSOR)));
    expect_dump(1, "ramp", 0, "after", 1, 1, TENSOR);

    // A graph keeps the extents that its tensors had in the capture.
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(scale, stream, in, out, 2.f, int(TENSOR)));
    report(out, -TENSOR_BYTES), report(out, 512);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphLaunch(exec, stream));
    expect_dump(2, "scale", 1, "after", 2, 2, TENSOR);
    assert_ramp(out, 2, 2, TENSOR);
}

// Returns the pool, whose first two blocks hold tensors.
static CUdeviceptr fill_tensors(const char *framework) {
    auto make = reinterpret_cast<void (*)(CUdeviceptr, bool)>(dlsym(load_framework(framework), "make_tensor"));
    CUdeviceptr pool = pool_of(0);
    for (int at = 0; at < 2; at++) {
        make(pool + at * 4096, at);
        OK(LAUNCH(untyped, nullptr, pool + at * 4096, N));
    }
    return pool;
}

static void expect_exact_tensors() {
    for (int launch = 1; launch <= 2; launch++) {
        expect_dump(launch, "untyped", 0, "after", 0, 1);
        expect("dumps", "", "'launch': %d, 'type': 'f32', 'type_source': 'framework', 'exact': true", launch);
    }
    expect_not_on_stderr("this PyTorch makes");
    expect_not_on_stderr("allocator does not report");
    // The library has none of the functions that labels need, which must cost nothing else.
    expect_on_stderr("does not understand this PyTorch (it has no at::addGlobalCallback)");
}

DUMPS(reported_tensors) {
    CUdeviceptr pool = fill_tensors("libc10_cuda.so");
    expect_exact_tensors();
    OK(LAUNCH(beside, nullptr, pool, pool + 65536, 0.f, 0));
    expect("dumps", "'no live tensor'", "'launch': 3, 'arg': 1, 'path': null");
}

DUMPS(tensors_of_older_pytorch) {
    fill_tensors("libc10_cuda_2_1.so");
    expect_exact_tensors();
}

DUMPS(tensors_of_unknown_pytorch) {
    fill_tensors("libc10_cuda_unknown.so");
    expect("dumps", "", "'launch': 1, 'bytes': 4096, 'exact': false");
    expect_on_stderr("functions that gputap does not know");
}

// Only the map tells the tensor's type and its end: 9 rows of 128 floats, and 100 more.
DUMPS(tensor_map) {
    enum { FLOAT32 = 7, CAPABILITY_MAJOR = 75 };
    int major;
    OK(cuDeviceGetAttribute(&major, CAPABILITY_MAJOR, 0));
    if (major < 9) skip("it needs a device with tensor maps");
    load_framework("xla_cuda_plugin.so");
    CUdeviceptr tensor = pool_of(0) + 4096;
    const uint64_t sizes[] = {100, 10}, strides[] = {512};
    const unsigned box[] = {4, 2}, steps[] = {1, 1};
    TensorMap map;
    CUfunction with_map;
    OK(cuModuleGetFunction(&with_map, module, "_Z8with_map3Map"));
    OK(cuTensorMapEncodeTiled(&map, FLOAT32, 2, reinterpret_cast<void *>(tensor), sizes, strides, box, steps, 0, 0, 0, 0));
    OK(LAUNCH(ramp, nullptr, tensor, 1.f, 2000));
    OK(LAUNCH(with_map, nullptr, map));
    expect_dump(2, "with_map", 0, "after", 1, 1, 9 * 128 + 100, 0);
    expect("dumps", "", "'launch': 2, 'type': 'f32', 'type_source': 'tensor_map', 'exact': true");
}

static void write_into_pool() {
    CUdeviceptr pool = pool_of(0), in = pool + 256, out = pool + 65536;
    OK(LAUNCH(untyped, nullptr, in, int(TENSOR)));
    OK(LAUNCH(scale, nullptr, in, out, 2.f, int(TENSOR)));
    expect_dump(1, "untyped", 0, "after", 0, 1, TENSOR);
    expect_dump(2, "scale", 0, "after", 0, 1, TENSOR);
    expect_dump(2, "scale", 1, "after", 0, 2, TENSOR);
    expect("dumps", "", "'launch': 1, 'type': 'f32', 'type_source': 'content', 'exact': false");
    OK(cuCtxSynchronize());
}

WITH(pool_extents, "--dump *") {
    load_framework("xla_cuda_plugin.so");
    write_into_pool();
}

WITH(silent_allocator, "--dump *") {
    load_framework("libc10_cuda.so");
    write_into_pool();
    expect_on_stderr("does not report its blocks");
}

BUG(nan_in_pool, "--check nan") {
    load_framework("xla_cuda_plugin.so");
    CUdeviceptr pool = pool_of(MADE_NAN), top = pool, bottom = pool + 8192, out = pool + 16384;
    OK(LAUNCH(ramp, nullptr, top, -617.f, int(TENSOR)));
    OK(LAUNCH(ramp, nullptr, bottom, bug ? -617.f : 1.f, int(TENSOR)));
    OK(LAUNCH(untyped, nullptr, out, int(TENSOR)));
    OK(LAUNCH(divide, nullptr, top, bottom, out, int(TENSOR)));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 4, 'arg': 2, 'element': 617, 'origin': 'born'");
}

// Another stream fills the next tensor with NaNs while the kernel runs.
BUG(nan_beside_upload, "--check nan") {
    load_framework("xla_cuda_plugin.so");
    CUdeviceptr pool = pool_of(0);
    CUstream compute = new_stream(), upload = new_stream();
    CUfunction slow_poke;
    OK(cuModuleGetFunction(&slow_poke, module, "_Z9slow_pokePffi"));
    OK(cuCtxSynchronize());
    OK(LAUNCH(slow_poke, compute, pool, bug ? NAN : 1.f, 300));
    usleep(100000);
    OK(cuMemsetD32Async(pool + 4096, MADE_NAN, TENSOR, upload));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 1, 'element': 0");
}

// Regions of odd starts and lengths, whose hashes other tests compare with the host's.
WITH(odd_regions, "--hash") {
    static unsigned char bytes[1 << 20];
    const unsigned sizes[] = {17, 64, 4099, 16384, 65536 + 20, 1 << 20}, starts[] = {0, 1, 4, 16};
    for (unsigned size : sizes) {
        CUdeviceptr data;
        for (unsigned at = 0; at < size; at++) bytes[at] = at * 7 + at / 251 + size;
        OK(cuMemAlloc_v2(&data, size));
        OK(cuMemcpyHtoD_v2(data, bytes, size));
        for (unsigned start : starts) OK(LAUNCH(untyped, nullptr, data + start, 0));
    }
    OK(cuCtxSynchronize());
    expect_launches(24);
}

// What `gputap set --check nan` writes. The next launch takes it up.
static void switch_on_nan_check() {
    const char *run = getenv("GPUTAP_DIR");
    if (!run) return;
    char path[4096];
    snprintf(path, sizeof path, "%s/changes.jsonl", run);
    FILE *file = fopen(path, "a");
    ASSERT(file && fputs("{\"GPUTAP_CHECK\":\"nan\"}\n", file) >= 0 && !fclose(file));
    usleep(300000);
}

// The graph, the pool and its tensors are older than the check. A newer block must not hide them.
BUG(nan_after_late_start, "--log errors") {
    auto report = reinterpret_cast<void (*)(CUdeviceptr, long)>(dlsym(load_framework("libc10_cuda.so"), "report_block"));
    CUdeviceptr pool = pool_of(0), top = pool, bottom = pool + 8192, out = pool + 16384, newer = pool + 32768;
    CUstream stream = new_stream(0);
    for (CUdeviceptr tensor : {top, bottom, out}) report(tensor, TENSOR_BYTES);
    OK(LAUNCH(ramp, stream, top, -617.f, int(TENSOR)));
    OK(LAUNCH(ramp, stream, bottom, bug ? -617.f : 1.f, int(TENSOR)));
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(divide, stream, top, bottom, out, int(TENSOR)));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    switch_on_nan_check();
    OK(LAUNCH(ramp, stream, top, -617.f, int(TENSOR)));
    report(newer, TENSOR_BYTES);
    OK(cuGraphLaunch(exec, stream));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 4, 'arg': 2, 'element': 617");
}
