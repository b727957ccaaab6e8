// What the streams' counters tell of a fault or a hang, under a plain run.
#include "scenario.h"
#include <signal.h>
#include <unistd.h>

static const CUdeviceptr WILD = 0xdead0000;

// The driver refuses launches once it knows of a fault, so no result is checked before the wait.
static void finish(bool bug) {
    // A wild address may land in the window of shared or local memory, which has a code of its own.
    const int invalid_address_space = 717, code = cuCtxSynchronize();
    ASSERT(bug ? code == CUDA_ERROR_ILLEGAL_ADDRESS || code == invalid_address_space : code == CUDA_SUCCESS);
}

static void expect_culprit(int launch, const char *kernel, const char *facts) {
    expect("findings", facts, "'kind': 'fault', 'launch': %d, 'kernel': '%s'", launch, kernel);
}

// SEED chooses the guilty launch.
BUG(fault_among_thousands, "") {
    srand(getenv("SEED") ? atoi(getenv("SEED")) : 1);
    int guilty = 2 + rand() % 3000;
    CUdeviceptr data = floats();
    OK(LAUNCH(delay, nullptr, 100));
    for (int launch = 2; launch < 3002; launch++)
        LAUNCH(poke, nullptr, bug && launch == guilty ? WILD : data, 0ll, float(launch));
    finish(bug);
    char facts[100];
    snprintf(facts, sizeof facts, "'argument 2 float = %d.0', '0xdead0000', 'progress.cpp'", guilty);
    if (bug) expect_culprit(guilty, "poke", facts);
}

// One stream is done, one waits for the guilty one, and one is busy.
BUG(fault_beside_other_streams, "") {
    CUdeviceptr data = floats();
    CUstream done = new_stream(), busy = new_stream(), guilty = new_stream(), waiting = new_stream();
    // A kernel's first launch may wait for the device.
    OK(LAUNCH(poke, done, data, 0ll, 1.f));
    OK(LAUNCH(add, done, data, 1.f, N));
    OK(LAUNCH(delay, busy, 1000));
    OK(LAUNCH(delay, guilty, 200));
    OK(LAUNCH(poke, guilty, bug ? WILD : data, 0ll, 1.f));
    order(guilty, waiting);
    OK(LAUNCH(add, waiting, data, 1.f, N));
    finish(bug);
    if (bug) expect("findings", "'2 launches may have been running', 'launch 3', 'launch 5'", "'kind': 'fault'");
}

// No write may stand between a launch and its dependent, so the two are suspected together.
BUG(fault_before_dependent, "") {
    CUdeviceptr data = floats();
    CUstream stream = new_stream();
    LaunchAttribute dependent = {6, {}, {1}};
    LaunchConfig config = {{1, 1, 1}, {1, 1, 1}, 0, stream, &dependent, 1};
    OK(LAUNCH(add, stream, data, 1.f, N));
    OK(LAUNCH(poke, stream, data, 0ll, 1.f));
    OK(LAUNCH(delay, stream, 200));
    OK(LAUNCH(poke, stream, bug ? WILD : data, 0ll, 1.f));
    OK(cuLaunchKernelEx(&config, add, Arguments(data, 1.f, N), nullptr));
    OK(LAUNCH(add, stream, data, 1.f, N));
    finish(bug);
    if (bug) expect("findings", "'2 launches may have been running', 'launch 4', 'launch 5'", "'kind': 'fault'");
}

// A late write in the legacy stream would wait for `waiting`, and `setting` for that write.
BUG(fault_beside_blocking_streams, "") {
    CUdeviceptr data = floats(), flag = floats();
    CUstream waiting = new_stream(0), setting = new_stream(0);
    OK(cuMemsetD32_v2(flag, 0, N));
    OK(LAUNCH(ramp, nullptr, data, 1.f, N));
    OK(cuStreamWaitValue32_v2(waiting, flag, 1, 0));
    OK(LAUNCH(poke, setting, flag, 0ll, 1.f));
    OK(cuStreamSynchronize(waiting));
    // The flag shows only that its kernel has started. Until that has ended, it is rightly a suspect too.
    OK(cuStreamSynchronize(setting));
    OK(LAUNCH(poke, waiting, bug ? WILD : data, 0ll, 1.f));
    finish(bug);
    if (bug) expect_culprit(3, "poke", "'the only launch that was running'");
}

BUG(fault_in_graph, "") {
    CUdeviceptr data = floats();
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec exec;
    size_t nodes;
    OK(LAUNCH(add, stream, data, 1.f, N));
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(ramp, stream, data, 0.f, N));
    OK(LAUNCH(poke, stream, bug ? WILD : data, 0ll, 1.f));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphGetNodes(graph, nullptr, &nodes));
    ASSERT(nodes == 2);
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphLaunch(exec, stream));
    LAUNCH(add, stream, data, 1.f, N);
    finish(bug);
    if (bug) expect("findings", "'2 launches may have been running', 'poke', '0xdead0000'", "'kind': 'fault'");
}

BUG(null_in_struct, "") {
    // The padding behind the factor makes it look like an address of the host's, which must not hide the NULL.
    Pair pair{N, bug ? 0 : floats(), 2.f, floats()};
    const void *on_host = &pair;
    memcpy(&pair.factor, &on_host, sizeof on_host);
    LAUNCH(scale_pair, nullptr, pair);
    finish(bug);
    if (bug) expect_culprit(1, "scale_pair", "'0+8', 'NULL'");
}

// Large, since a small allocation's page stays mapped.
BUG(freed_in_struct_faults, "") {
    CUdeviceptr out = floats(), in = floats(64 << 20);
    if (bug) OK(cuMemFree_v2(in));
    LAUNCH(scale_pair, nullptr, Pair{N, in + (128 << 20), 2.f, out});
    finish(bug);
    if (bug) expect_culprit(1, "scale_pair", "'argument 0+8', 'mem2', 'freed'");
}

BUG(index_past_2_31, "") {
    LAUNCH(poke, nullptr, floats(), bug ? 300000000000ll : 3ll, 1.f);
    finish(bug);
    if (bug) expect_culprit(1, "poke", "'argument 1 is 300000000000', '2^31'");
}

BUG(index_outside_table, "--sync --dump *") {
    int host[N] = {};
    host[617] = bug ? 2000000000 : N - 1;
    CUdeviceptr indices = floats();
    CUfunction look_up;
    OK(cuModuleGetFunction(&look_up, module, "_Z7look_upPKfPKiPfi"));
    OK(cuMemcpyHtoD_v2(indices, host, BYTES));
    LAUNCH(look_up, nullptr, uploaded_ramp(0), indices, floats(), N);
    finish(bug);
    if (!bug) return;
    expect_culprit(1, "look_up", "'holds 2000000000 at element 617', 'the 1000 elements of argument 0'");
    expect_on_stderr("--launch 1 --when before");
}

// The result is larger than the table.
BUG(index_beside_a_large_result, "--sync --dump look_up") {
    int host[N];
    for (int at = 0; at < N; at++) host[at] = bug && at == 617 ? 2000000000 : at;
    CUdeviceptr indices = floats();
    CUfunction look_up;
    OK(cuModuleGetFunction(&look_up, module, "_Z7look_upPKfPKiPfi"));
    OK(cuMemcpyHtoD_v2(indices, host, BYTES));
    LAUNCH(look_up, nullptr, uploaded_ramp(0), indices, floats(8 * N), N);
    finish(bug);
    if (bug) expect_culprit(1, "look_up", "'holds 2000000000 at element 617', 'the 1000 elements of argument 0'");
}

BUG(killed_while_another_stream_waits, "") {
    CUstream stuck = new_stream(), waiting = new_stream();
    CUdeviceptr data = floats();
    // A kernel's first launch can wait for the device.
    OK(LAUNCH(add, waiting, data, 1.f, N));
    OK(cuCtxSynchronize());
    OK(LAUNCH(delay, stuck, bug ? 3000 : 0));
    order(stuck, waiting);
    OK(LAUNCH(add, waiting, data, 1.f, N));
    if (!bug) return finish(bug);
    expect("findings", "'was running'", "'kind': 'unfinished', 'launch': 2");
    expect("findings", "'has not started'", "'kind': 'unfinished', 'launch': 3");
    expect_on_stderr("launch 2 (delay) on stream1 was running");
    expect_kill();
    fflush(stdout);
    usleep(800000);
    raise(SIGKILL);
}

BUG(killed_in_a_long_queue, "") {
    CUdeviceptr data = floats();
    OK(LAUNCH(add, new_stream(), data, 1.f, N));
    for (int launch = 2; launch <= 200; launch++) OK(LAUNCH(delay, nullptr, bug && launch == 77 ? 3000 : 0));
    if (!bug) return finish(bug);
    expect("findings", "'was running', 'argument 0 int = 3000', '123 launches'", "'kind': 'unfinished', 'launch': 77");
    expect_not_on_stderr("not known to have finished");
    expect_on_stderr("launch 77");
    expect_kill();
    fflush(stdout);
    usleep(800000);
    raise(SIGKILL);
}
