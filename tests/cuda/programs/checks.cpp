// What `--check` finds, each with a twin in which it must find nothing.
#include "scenario.h"
#include <math.h>

// Element 617 of a ramp from here is 0.
constexpr float ZERO_AT_617 = -617;

BUG(nan_born, "--check nan") {
    CUdeviceptr top = uploaded_ramp(ZERO_AT_617), bottom = floats(), out = floats();
    OK(LAUNCH(ramp, nullptr, bottom, bug ? ZERO_AT_617 : 1.f, N));
    OK(LAUNCH(divide, nullptr, top, bottom, out, N));
    OK(LAUNCH(scale, nullptr, out, top, 2.f, N));
    OK(cuCtxSynchronize());
    if (bug)
        expect("findings", "",
               "'kind': 'nan', 'launch': 2, 'kernel': 'divide', 'arg': 2, 'element': 617, 'origin': 'born'");
}

BUG(nan_uploaded, "--check nan") {
    CUdeviceptr in = uploaded_ramp(0), out = floats();
    float value = bug ? NAN : -INFINITY;
    OK(cuMemcpyHtoD_v2(in + 999 * sizeof value, &value, sizeof value));
    OK(LAUNCH(scale, nullptr, in, out, 2.f, N));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 1, 'element': 999, 'origin': 'inherited'");
}

// The next node overwrites the NaN, so only a check of each node sees it.
BUG(nan_in_graph, "--check nan") {
    CUdeviceptr top = uploaded_ramp(ZERO_AT_617), bottom = uploaded_ramp(bug ? ZERO_AT_617 - 1 : 1), out = floats();
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(divide, stream, top, bottom, out, N));
    OK(LAUNCH(ramp, stream, out, 0.f, N));
    OK(LAUNCH(add, stream, bottom, 1.f, N));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    for (int round = 0; round < 3; round++) OK(cuGraphLaunch(exec, stream));
    assert_ramp(out, 0, 1);
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 4, 'kernel': 'divide', 'arg': 2, 'element': 617");
}

// The buffer's second half holds NaNs from earlier, which no kernel reads or writes. Integers with such bits are no
// NaNs.
BUG(nan_beside_stale_ones, "--check nan") {
    CUdeviceptr data = floats(), ints = floats(), doubles = floats(2 * N), bytes = floats();
    OK(cuMemsetD32_v2(data, 0x7fc00000, N));
    OK(LAUNCH(typed, nullptr, ints, doubles, bytes, N));
    OK(LAUNCH(ramp, nullptr, data, 0.f, N / 2));
    OK(LAUNCH(poke, nullptr, data, 123ll, bug ? NAN : 1.f));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 3, 'kernel': 'poke', 'arg': 0");
}

BUG(infinity, "--check inf") {
    CUdeviceptr top = uploaded_ramp(1), bottom = uploaded_ramp(bug ? ZERO_AT_617 : 1), out = floats();
    OK(LAUNCH(divide, nullptr, top, bottom, out, N));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'inf', 'launch': 1, 'kernel': 'divide', 'arg': 2, 'element': 617");
}

BUG(leaks, "--check leaks") {
    char site[64];
    for (volatile int round = 0; round < 3; round = round + 1) {
        CUdeviceptr data;
        OK(cuMemAlloc_v2(&data, BYTES));
        snprintf(site, sizeof site, "'checks.cpp:%d'", __LINE__ - 1);
        if (!bug) OK(cuMemFree_v2(data));
    }
    CUstream stream = new_stream();
    OK(cuModuleUnload(module));
    if (bug) {
        expect("findings", site, "'kind': 'leak', 'bytes': 12000");
        expect("findings", "'cuStreamCreate|stream1'", "'kind': 'leak'");
        return;
    }
    OK(cuStreamDestroy_v2(stream));
    OK(cuDevicePrimaryCtxRelease_v2(0));
}

BUG(bounds, "--check bounds") {
    CUdeviceptr in = uploaded_ramp(0), out = floats(), base;
    OK(LAUNCH(scale, nullptr, in, out, 2.f, N));
    OK(LAUNCH(poke, nullptr, out, bug ? N + 2ll : N - 1ll, 1.1f));
    OK(LAUNCH(poke, nullptr, in, bug ? -1ll : 0ll, 1.1f));
    OK(LAUNCH(add, nullptr, out, 1.f, N));
    OK(cuCtxSynchronize());
    size_t size;
    OK(cuMemGetAddressRange_v2(&base, &size, out + 40));
    ASSERT(base == out && size == BYTES && out % 256 == 0);
    OK(cuPointerGetAttribute(&base, 11, out + 40));
    OK(cuPointerGetAttribute(&size, 12, out + 40));
    ASSERT(base <= out && base + size >= out + BYTES);
    OK(cuMemFree_v2(out));
    if (!bug) return;
    expect("findings", "", "'kind': 'bounds', 'launch': 2, 'kernel': 'poke', 'arg': 0, 'offset': 4008");
    expect("findings", "'-4|-1'", "'kind': 'bounds', 'launch': 3, 'kernel': 'poke', 'arg': 0");
}

BUG(unwritten_input, "--check uninit,nan") {
    CUdeviceptr in = floats(), out = floats();
    if (!bug) OK(cuMemsetD8_v2(in, 0, BYTES));
    OK(LAUNCH(scale, nullptr, in, out, 2.f, N));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'uninit', 'launch': 1, 'kernel': 'scale', 'arg': 0");
}

BUG(unwritten_result, "--check uninit,nan") {
    CUdeviceptr out = floats();
    float values[N];
    OK(LAUNCH(ramp, nullptr, out, 0.f, bug ? N / 2 : N));
    OK(cuMemcpyDtoH_v2(values, out, BYTES));
    if (bug) expect("findings", "'2000'", "'kind': 'uninit', 'function': 'cuMemcpyDtoH_v2'");
}
