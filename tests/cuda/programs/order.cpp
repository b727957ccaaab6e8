// What `--check order` and `--check usage` find, each with a twin in which they must find nothing.
#include "scenario.h"
#include <unistd.h>
#include <dlfcn.h>
#include <thread>

#define ORDER(name) BUG(name, "--check order,usage")
// A correct program, run alone and beside all that makes us wait and copy.
#define ORDERED(name) TWO_VARIANTS(name, "alone", "--check order,usage", "beside", "--check order,usage --sync --dump *")

static const CUstream PER_THREAD = CUstream(2);

static CUdeviceptr zeros() {
    CUdeviceptr data = floats();
    OK(cuMemsetD32_v2(data, 0, N));
    OK(cuCtxSynchronize());
    return data;
}

static float *pinned() {
    void *memory;
    OK(cuMemAllocHost_v2(&memory, BYTES));
    return static_cast<float *>(memset(memory, 0, BYTES));
}

static CUevent recorded(CUstream stream, unsigned flags = EVENT_NO_TIMING) {
    CUevent event;
    OK(cuEventCreate(&event, flags));
    OK(cuEventRecord(event, stream));
    return event;
}

static void expect_race(const char *facts, int launch, int other) {
    expect("findings", facts, "'kind': 'order', 'proven': true, 'launch': %d, 'other_launch': %d", launch, other);
}

// `between` comes after a kernel that writes in one stream, and before one that reads in the other.
template <class Between> static void hand_over(CUstream from, CUstream to, Between between) {
    CUdeviceptr data = zeros(), out = zeros();
    OK(LAUNCH(ramp, from, data, 1.f, N));
    between();
    OK(LAUNCH(scale, to, data, out, 2.f, N));
    OK(cuCtxSynchronize());
}

static void two_streams_with(bool bug) {
    CUstream from = new_stream(), to = new_stream();
    hand_over(from, to, [&] { bug ? void() : order(from, to); });
    if (bug) expect_race("'reads mem1', 'stream1', 'stream2', 'cuStreamWaitEvent', 'order.cpp'", 2, 1);
}

ORDER(two_streams) { two_streams_with(bug); }
BUG(two_streams_beside_waits, "--check order,usage,nan,bounds,uninit --sync --hash --dump *") { two_streams_with(bug); }

ORDER(event_recorded_too_soon) {
    CUstream from = new_stream(), to = new_stream();
    CUevent event = recorded(from);
    hand_over(from, to, [&] {
        if (!bug) OK(cuEventRecord(event, from));
        OK(cuStreamWaitEvent(to, event, 0));
    });
    if (bug) expect_race("", 2, 1);
}

// The legacy stream waits for blocking streams alone.
ORDER(legacy_stream) {
    hand_over(nullptr, new_stream(bug ? STREAM_NON_BLOCKING : 0), [] {});
    if (bug) expect_race("", 2, 1);
}

ORDER(threads_with_own_streams) {
    CUdeviceptr data = zeros(), out = zeros();
    std::thread([&] {
        OK(cuCtxSetCurrent(context));
        OK(LAUNCH(ramp, PER_THREAD, data, 1.f, N));
        if (!bug) OK(cuStreamSynchronize(PER_THREAD));
    }).join();
    OK(LAUNCH(scale, PER_THREAD, data, out, 2.f, N));
    OK(cuCtxSynchronize());
    if (bug) expect_race("", 2, 1);
}

ORDER(kernel_and_copy) {
    CUdeviceptr data = zeros();
    CUstream compute = new_stream(), copies = new_stream();
    float *host = pinned();
    for (int round = 0; round < 20; round++) {
        OK(LAUNCH(add, compute, data, 1.f, N));
        if (!bug) order(compute, copies);
        OK(cuMemcpyDtoHAsync_v2(host, data, BYTES, copies));
        OK(cuCtxSynchronize());
    }
    if (bug) expect("findings", "'cuMemcpyDtoHAsync'", "'kind': 'order', 'proven': true, 'other_launch': 1, 'count': 20");
}

ORDER(overlapping_fills) {
    CUdeviceptr data = zeros();
    OK(cuMemsetD8Async(data, 1, 2000, new_stream()));
    OK(cuMemsetD8Async(data + (bug ? 1990 : 2000), 2, 2000, new_stream()));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'order', 'proven': true, 'offset': 1990, 'bytes': 10");
}

static CUgraphExec instantiated(CUstream stream) {
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    return exec;
}

ORDER(branches_of_graph) {
    CUdeviceptr data = zeros(), out = zeros();
    CUstream trunk = new_stream(), branch = new_stream();
    OK(cuStreamBeginCapture_v2(trunk, CAPTURE_GLOBAL));
    order(trunk, branch);
    OK(LAUNCH(add, trunk, data, 1.f, N));
    if (!bug) order(trunk, branch);
    OK(LAUNCH(scale, branch, data, out, 2.f, N));
    order(branch, trunk);
    CUgraphExec exec = instantiated(trunk);
    for (int round = 0; round < 5; round++) OK(cuGraphLaunch(exec, round % 2 ? trunk : branch));
    OK(cuCtxSynchronize());
    // Which round first proves the write depends on how the branches happen to run.
    if (bug) expect("findings", "'no edge'", "'kind': 'order', 'proven': true, 'kernel': 'scale', 'other_kernel': 'add', 'count': 5");
}

ORDER(graph_and_stream) {
    CUdeviceptr data = zeros(), out = zeros();
    CUstream from = new_stream(), to = new_stream();
    OK(cuStreamBeginCapture_v2(from, CAPTURE_GLOBAL));
    OK(LAUNCH(add, from, data, 1.f, N));
    CUgraphExec exec = instantiated(from);
    for (int round = 0; round < 4; round++) OK(cuGraphLaunch(exec, from));
    if (!bug) order(from, to);
    OK(LAUNCH(scale, to, data, out, 2.f, N));
    OK(cuCtxSynchronize());
    if (bug) expect_race("", 5, 4);
}

// The memory stays in the driver's pool, so the kernel does not fault.
ORDER(freed_under_another_stream) {
    CUdeviceptr data, out = zeros();
    CUstream owner = new_stream(), other = new_stream();
    OK(cuMemAllocAsync(&data, BYTES, owner));
    OK(LAUNCH(ramp, owner, data, 1.f, N));
    order(owner, other);
    OK(LAUNCH(scale, other, data, out, 2.f, N));
    // No call tells the program that the kernel is done, but it is.
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    if (!bug) order(other, owner);
    OK(cuMemFreeAsync(data, owner));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "'cuMemFreeAsync', 'frees'", "'kind': 'order', 'proven': true, 'other_launch': 2");
}

// The neighbour keeps the freed memory mapped, so the kernel does not fault.
ORDER(graph_outlives_memory) {
    CUdeviceptr out = zeros(), table = zeros();
    CUstream stream = new_stream();
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(beside, stream, out, table, 1.f, 0));
    CUgraphExec exec = instantiated(stream);
    OK(cuGraphLaunch(exec, stream));
    char line[40];
    snprintf(line, sizeof line, "'freed at', 'order.cpp:%d'", __LINE__ + 1);
    if (bug) OK(cuMemFree_v2(table));
    OK(cuGraphLaunch(exec, stream));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", line, "'kind': 'order', 'proven': true, 'launch': 2, 'arg': 1");
}

ORDER(source_changed) {
    CUdeviceptr data = zeros();
    CUstream stream = new_stream();
    float *host = pinned();
    OK(cuMemcpyHtoDAsync_v2(data, host, BYTES, stream));
    if (!bug) OK(cuStreamSynchronize(stream));
    host[10] = 0.1f;
    OK(cuStreamSynchronize(stream));
    if (bug) expect("findings", "'host memory'", "'kind': 'order', 'proven': true, 'offset': 40");
}

ORDER(read_not_awaited) {
    CUstream stream = new_stream();
    OK(cuMemcpyDtoHAsync_v2(pinned(), zeros(), BYTES, stream));
    if (!bug) OK(cuStreamSynchronize(stream));
    if (bug) expect("findings", "'never waited for'", "'kind': 'order', 'proven': true");
}

ORDER(read_awaited_late) {
    CUstream stream = new_stream();
    OK(cuMemcpyDtoHAsync_v2(pinned(), zeros(), BYTES, stream));
    CUevent event = recorded(stream);
    if (!bug) OK(cuEventSynchronize(event));
    OK(cuEventDestroy_v2(event));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "'only a later wait'", "'kind': 'order', 'proven': false");
}

ORDER(int_for_float) {
    CUdeviceptr data = zeros();
    OK(bug ? LAUNCH(add, nullptr, data, 3, N) : LAUNCH(add, nullptr, data, 3.f, N));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "'the integer 3'", "'kind': 'usage', 'proven': true, 'arg': 1");
}

// With no elements, the kernel does not fault.
BUG(freed_in_struct, "--check usage") {
    CUdeviceptr out = zeros(), in = zeros();
    if (bug) OK(cuMemFree_v2(in));
    OK(LAUNCH(scale_pair, nullptr, Pair{0, in, 1.f, out}));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "'freed'", "'kind': 'usage', 'proven': false, 'arg': 0, 'arg_offset': 8");
}

ORDERED(waits_of_the_host) {
    CUstream from = new_stream(), to = new_stream();
    float result[N], milliseconds;
    CUdeviceptr other = zeros();
    hand_over(from, to, [&] { OK(cuStreamSynchronize(from)); });
    hand_over(from, to, [&] { OK(cuEventSynchronize(recorded(from))); });
    hand_over(from, to, [&] { OK(cuMemcpyDtoHAsync_v2(result, other, BYTES, from)); });
    hand_over(nullptr, to, [&] { OK(cuMemcpyDtoH_v2(result, other, BYTES)); });
    hand_over(from, to, [&] {
        while (cuStreamQuery(from)) std::this_thread::yield();
    });
    hand_over(from, to, [&] {
        for (CUevent event = recorded(from); cuEventQuery(event);) std::this_thread::yield();
    });
    hand_over(from, to, [&] {
        CUevent event = recorded(from, 0);
        while (cuEventElapsedTime(&milliseconds, event, event)) std::this_thread::yield();
    });
    hand_over(from, to, [&] {
        std::thread([&] {
            OK(cuCtxSetCurrent(context));
            OK(cuStreamSynchronize(from));
        }).join();
    });
    // Work in the legacy stream stands between two blocking ones.
    hand_over(new_stream(0), new_stream(0), [&] { OK(cuMemsetD8Async(other, 0, 4, nullptr)); });
    expect_not_on_stderr("undecided");
}

ORDERED(orders_that_are_not_modelled) {
    CUstream from = new_stream(), to = new_stream();
    CUdeviceptr flag = zeros();
    hand_over(from, to, [&] {
        OK(cuStreamWriteValue32_v2(from, flag, 1, 0));
        OK(cuStreamWaitValue32_v2(to, flag, 1, 0));
    });
    hand_over(from, to, [&] {
        static volatile bool has_run;
        OK(cuLaunchHostFunc(from, [](void *) { has_run = true; }, nullptr));
        while (!has_run) std::this_thread::yield();
    });
    expect("index", "", "'event': 'undecided', 'pairs': 2");
}

ORDERED(waits_through_memory) {
    CUstream from = new_stream(), to = new_stream();
    CUdeviceptr ones = zeros(), managed;
    OK(cuMemsetD32_v2(ones, 1, N));
    OK(cuMemAllocManaged(&managed, BYTES, 1));
    OK(cuCtxSynchronize());
    volatile int *flag = (int *)pinned();
    *flag = 0;
    hand_over(from, to, [&] {
        OK(cuMemcpyDtoHAsync_v2((void *)flag, ones, sizeof *flag, from));
        while (!*flag) usleep(100);
    });
    hand_over(nullptr, to, [&] { OK(cuMemcpyDtoH_v2((void *)managed, ones, BYTES)); });
}

// The grid is still the one for the whole buffer.
ORDERED(slices_under_a_whole_grid) {
    constexpr int THREADS = 4 * 128, SLICE = THREADS / 4;
    CUfunction add_to_slice;
    OK(cuModuleGetFunction(&add_to_slice, module, "_Z12add_to_slicePfii"));
    CUdeviceptr data = floats(THREADS);
    for (int offset = 0; offset < THREADS; offset += SLICE) {
        CUstream stream = new_stream();
        OK(cuMemsetD32Async(data + offset * sizeof(float), 0, SLICE, stream));
        OK(LAUNCH(add_to_slice, stream, data, offset, SLICE));
    }
    OK(cuCtxSynchronize());
}

ORDERED(synchronous_memory) {
    enum { SYNC_MEMOPS = 6 };
    CUdeviceptr data = zeros(), copy = zeros();
    unsigned yes = 1;
    OK(cuPointerSetAttribute(&yes, SYNC_MEMOPS, copy));
    OK(cuMemcpy(copy, data, BYTES));
    OK(LAUNCH(add, new_stream(), copy, 1.f, N));
    OK(cuCtxSynchronize());
}

// It is a kernel, and not the host, that changes the upload's source after the call.
ORDERED(source_written_through_table) {
    CUstream stream = new_stream();
    CUfunction poke_listed;
    CUdeviceptr table = zeros(), data = zeros();
    float *source = pinned();
    OK(cuModuleGetFunction(&poke_listed, module, "_Z11poke_listedPPfif"));
    OK(cuMemcpyHtoD_v2(table, &source, sizeof source));
    OK(cuCtxSynchronize());
    OK(LAUNCH(delay, stream, 50));
    OK(LAUNCH(poke_listed, stream, table, 3, 7.f));
    OK(cuMemcpyHtoDAsync_v2(data, source, BYTES, stream));
    OK(cuCtxSynchronize());
}

// The end of one array is also the start of another, which is gone.
ORDERED(end_pointer_before_freed_memory) {
    CUdeviceptr start = reserved(2 * piece_bytes()), end = start + piece_bytes();
    map_piece(start), map_piece(end);
    OK(cuMemUnmap(end, piece_bytes()));
    OK(LAUNCH(beside, nullptr, start, end, 1.f, 0));
    OK(cuCtxSynchronize());
    expect("findings", "'only mark the end'", "'kind': 'order', 'proven': false");
}

ORDERED(sharing_without_race) {
    CUstream one = new_stream(), other = new_stream();
    CUdeviceptr table = zeros(), outs[] = {zeros(), zeros()}, halves = zeros();
    for (int round = 0; round < 8; round++) {
        OK(LAUNCH(scale, one, table, outs[0], 2.f, N));
        OK(LAUNCH(scale, other, table, outs[1], 3.f, N));
        OK(LAUNCH(add, one, halves, 1.f, N / 2));
        OK(LAUNCH(add, other, halves + BYTES / 2, 1.f, N / 2));
        OK(LAUNCH(beside, one, outs[0], outs[1], 1.f + round, 0));
    }
    OK(cuCtxSynchronize());
}

// Two blocks of a pool that reports them as PyTorch's does.
struct Pool {
    static constexpr long BLOCK = 4096;
    void *library = dlopen("$ORIGIN/libc10_cuda.so", RTLD_NOW);
    void (*make)(CUdeviceptr, bool) = reinterpret_cast<decltype(make)>(dlsym(library, "make_tensor"));
    void (*report)(CUdeviceptr, long) = reinterpret_cast<decltype(report)>(dlsym(library, "report_block"));
    CUdeviceptr first = floats(1 << 18), second = first + BLOCK;
    Pool() {
        OK(cuMemsetD32_v2(first, 0, 1 << 18));
        OK(cuCtxSynchronize());
        make(first, false), make(second, false);
    }
};

ORDER(block_handed_out_again) {
    Pool pool;
    CUstream owner = new_stream(), other = new_stream();
    OK(LAUNCH(scale, other, pool.first, pool.second, 2.f, N));
    if (!bug) order(other, owner);
    pool.report(pool.first, -Pool::BLOCK), pool.make(pool.first, false);
    OK(LAUNCH(ramp, owner, pool.first, 1.f, N));
    OK(cuCtxSynchronize());
    if (bug) expect_race("'handed out again', 'record_stream'", 2, 1);
}

ORDER(graph_outlives_tensor) {
    Pool pool;
    CUstream stream = new_stream();
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    // What a capture allocates stays its graph's.
    CUdeviceptr own = pool.second + Pool::BLOCK;
    pool.make(own, false);
    OK(LAUNCH(scale, stream, pool.first, own, 2.f, N));
    pool.report(own, -Pool::BLOCK);
    CUgraphExec exec = instantiated(stream);
    if (bug) pool.report(pool.first, -Pool::BLOCK), pool.make(pool.first, false);
    OK(cuGraphLaunch(exec, stream));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "'another tensor'", "'kind': 'order', 'proven': true, 'launch': 1, 'arg': 0");
}

// A zero lands on zeros, in the bytes to which the block is rounded up.
BUG(overrun_in_block, "--check bounds") {
    Pool pool;
    OK(LAUNCH(poke, nullptr, pool.first, bug ? 1ll * N : N - 1ll, 0.f));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "'past the end'", "'kind': 'bounds', 'launch': 1, 'offset': 4000");
}

BUG(overrun_into_next_tensor, "--check bounds") {
    Pool pool;
    // Another stream writes the neighbour meanwhile, as it may.
    OK(LAUNCH(add, new_stream(), pool.second, 0.1f, N));
    OK(LAUNCH(add, new_stream(), pool.first, 0.1f, N));
    OK(cuCtxSynchronize());
    OK(LAUNCH(poke, nullptr, pool.first, bug ? 1024ll : 0ll, 1.3f));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "'another block'", "'kind': 'bounds', 'launch': 3, 'offset': 4096");
}
