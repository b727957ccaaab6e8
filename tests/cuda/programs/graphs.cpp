// Stream capture stays whole, and a graph's kernels are numbered and dumped node by node.
#include "scenario.h"
#include <pthread.h>

static int launches;

static CUgraphExec instantiate(CUgraph graph) {
    CUgraphExec exec;
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    return exec;
}

static CUgraph capture_ramp_and_add(CUstream stream, int mode, CUdeviceptr data, float start) {
    CUgraph graph;
    OK(cuStreamBeginCapture_v2(stream, mode));
    OK(LAUNCH(ramp, stream, data, start, N));
    OK(LAUNCH(add, stream, data, 10.f, N));
    OK(cuStreamEndCapture(stream, &graph));
    return graph;
}

static void launch_ramp_and_add(CUgraphExec exec, CUstream stream, CUdeviceptr data, float start, float amount = 10) {
    OK(cuGraphLaunch(exec, stream));
    expect_dump(++launches, "ramp", 0, "after", start, 1);
    expect_dump(++launches, "add", 0, "before", start, 1);
    expect_dump(launches, "add", 0, "after", start + amount, 1);
    assert_ramp(data, start + amount, 1);
}

// Each capture starts while the dumps of an ordinary launch are in flight.
DUMPS(capture_modes) {
    CUdeviceptr data = floats();
    CUstream stream = new_stream(0);
    for (int mode = CAPTURE_GLOBAL; mode <= CAPTURE_RELAXED; mode++) {
        OK(LAUNCH(ramp, stream, data, -1.f, N));
        expect_dump(++launches, "ramp", 0, "after", -1, 1);
        CUgraph graph = capture_ramp_and_add(stream, mode, data, mode);
        size_t nodes;
        OK(cuGraphGetNodes(graph, nullptr, &nodes));
        ASSERT(nodes == 2);
        CUgraphExec exec = instantiate(graph);
        OK(cuGraphDestroy(graph));
        launch_ramp_and_add(exec, stream, data, mode);
        launch_ramp_and_add(exec, nullptr, data, mode);
        OK(cuGraphExecDestroy(exec));
    }
    expect_launches(launches);
}

// The process's first launch comes from another thread in the middle of a global capture.
DUMPS(launch_beside_capture) {
    static CUdeviceptr beside = floats();
    static CUstream side = new_stream();
    CUdeviceptr data = floats();
    CUstream stream = new_stream();
    auto launch_beside = [](void *) -> void * {
        OK(cuCtxSetCurrent(context));
        OK(LAUNCH(ramp, side, beside, 7.f, N));
        return nullptr;
    };
    CUgraph graph;
    pthread_t thread;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(ramp, stream, data, 1.f, N));
    pthread_create(&thread, nullptr, launch_beside, nullptr);
    pthread_join(thread, nullptr);
    OK(LAUNCH(add, side, beside, 1.f, N));
    OK(LAUNCH(add, stream, data, 10.f, N));
    OK(cuStreamEndCapture(stream, &graph));
    expect_dump(++launches, "ramp", 0, "after", 7, 1);
    expect_dump(++launches, "add", 0, "after", 8, 1);
    launch_ramp_and_add(instantiate(graph), stream, data, 1);
}

DUMPS(forked_capture) {
    CUdeviceptr in = floats(), left = floats(), right = floats();
    CUstream stream = new_stream(), side = new_stream();
    CUgraph graph;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(ramp, stream, in, 1.f, N));
    order(stream, side);
    OK(LAUNCH(scale, stream, in, left, 2.f, N));
    OK(LAUNCH(scale, side, in, right, 3.f, N));
    order(side, stream);
    OK(cuMemcpyDtoDAsync_v2(in, right, BYTES, stream));
    OK(cuMemsetD32Async(left, 0, N, stream));
    OK(LAUNCH(add, stream, in, 1.f, N));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphLaunch(instantiate(graph), stream));
    assert_ramp(in, 4, 3);
    assert_ramp(left, 0, 0);
    expect_dump(1, "ramp", 0, "after", 1, 1);
    expect_dump(0, "scale", 1, "after", 2, 2);
    expect_dump(0, "scale", 1, "after", 3, 3);
    expect_dump(4, "add", 0, "before", 3, 3);
    expect_dump(4, "add", 0, "after", 4, 3);
    expect_launches(4);
}

static KernelNodeParams node_params(CUfunction kernel, void **arguments) {
    return {kernel, {4, 1, 1}, {128, 1, 1}, 0, arguments};
}

static CUgraphNode add_kernel_node(CUgraph graph, KernelNodeParams params) {
    CUgraphNode node;
    OK(cuGraphAddKernelNode_v2(&node, graph, nullptr, 0, &params));
    return node;
}

DUMPS(built_and_updated) {
    CUdeviceptr data = floats(), other = floats();
    CUstream stream = new_stream();
    CUgraph graph;
    OK(cuGraphCreate(&graph, 0));
    // Made in the opposite order to that in which they run.
    CUgraphNode adding = add_kernel_node(graph, node_params(add, Arguments(data, 10.f, N)));
    CUgraphNode filling = add_kernel_node(graph, node_params(ramp, Arguments(data, 1.f, N)));
    OK(cuGraphAddDependencies(graph, &filling, &adding, 1));
    CUgraphExec exec = instantiate(graph);
    launch_ramp_and_add(exec, stream, data, 1);

    float amount = 20;
    Arguments more(data, amount, N);
    KernelNodeParams params = node_params(add, more);
    OK(cuGraphExecKernelNodeSetParams_v2(exec, adding, &params));
    launch_ramp_and_add(exec, stream, data, 1, 20);

    // A change to the graph does not reach what was instantiated from it.
    amount = 30;
    OK(cuGraphKernelNodeSetParams_v2(adding, &params));
    launch_ramp_and_add(exec, stream, data, 1, 20);

    OK(cuGraphNodeSetEnabled(exec, filling, 0));
    OK(cuGraphLaunch(exec, stream));
    expect_dump(++launches, "add", 0, "after", 41, 1);
    assert_ramp(data, 41, 1);

    exec = instantiate(capture_ramp_and_add(stream, CAPTURE_GLOBAL, data, 2));
    launch_ramp_and_add(exec, stream, data, 2);
    UpdateResult update;
    OK(cuGraphExecUpdate_v2(exec, capture_ramp_and_add(stream, CAPTURE_GLOBAL, other, 3), &update));
    launch_ramp_and_add(exec, stream, other, 3);
    assert_ramp(data, 12, 1);
    expect_launches(launches);
}

DUMPS(child_graph) {
    static int host_calls;
    CUdeviceptr data = floats();
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphNode child, host;
    HostParams count_call{[](void *) { host_calls++; }};
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddChildGraphNode(&child, graph, nullptr, 0, capture_ramp_and_add(stream, CAPTURE_GLOBAL, data, 4)));
    OK(cuGraphAddHostNode(&host, graph, &child, 1, &count_call));
    launch_ramp_and_add(instantiate(graph), stream, data, 4);
    ASSERT(host_calls == 1);
}

// Such a graph cannot be cloned, and its own memory is gone when it ends.
DUMPS(graph_with_allocation) {
    CUdeviceptr scratch, out = floats();
    CUstream stream = new_stream();
    CUgraph graph;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(cuMemAllocAsync(&scratch, BYTES, stream));
    OK(LAUNCH(ramp, stream, scratch, 1.f, N));
    OK(LAUNCH(scale, stream, scratch, out, 2.f, N));
    OK(cuMemFreeAsync(scratch, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphLaunch(instantiate(graph), stream));
    assert_ramp(out, 2, 2);
    expect_dump(2, "scale", 1, "after", 2, 2);
    if (has_checks) expect_on_stderr("was not checked: its graph frees it");
    expect("dumps", "'frees it'", "'launch': 1, 'arg': 0, 'when': 'after'");
    expect("dumps", "'frees it'", "'launch': 2, 'arg': 0, 'when': 'before'");
}

// One graph allocates what a launch and a copy then use, and another frees it.
DUMPS(allocation_outlives_graph) {
    CUdeviceptr kept, out = floats(), unwritten = floats();
    CUstream stream = new_stream();
    CUgraph first, last;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(cuMemAllocAsync(&kept, BYTES, stream));
    OK(LAUNCH(ramp, stream, kept, 1.f, N));
    OK(cuStreamEndCapture(stream, &first));
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(scale, stream, kept, out, 2.f, N));
    OK(cuMemFreeAsync(kept, stream));
    OK(cuStreamEndCapture(stream, &last));
    CUgraphExec allocating = instantiate(first), freeing = instantiate(last);
    for (int round = 0; round < 2; round++) {
        OK(cuGraphLaunch(allocating, stream));
        expect_dump(++launches, "ramp", 0, "after", 1, 1);
        OK(cuMemcpyDtoDAsync_v2(kept, unwritten, BYTES, stream)); // It is no read-back.
        OK(LAUNCH(ramp, stream, kept, 5.f + round, N));
        expect_dump(++launches, "ramp", 0, "after", 5 + round, 1);
        OK(cuGraphLaunch(freeing, stream));
        expect("dumps", "'frees it'", "'launch': %d, 'arg': 0, 'when': 'after'", ++launches);
        assert_ramp(out, 10 + 2 * round, 2);
    }
}

// The process's first launch is a graph that runs whole, and waits for the host.
DUMPS(whole_graph_waits_for_host) {
    CUdeviceptr scratch;
    CUstream stream = new_stream();
    CUgraph graph;
    volatile int *flags;
    OK(cuMemAllocHost_v2((void **)&flags, 2 * sizeof *flags));
    flags[0] = flags[1] = 0;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(cuMemAllocAsync(&scratch, BYTES, stream));
    OK(LAUNCH(await_host, stream, flags, 5000));
    OK(cuMemFreeAsync(scratch, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphLaunch(instantiate(graph), stream));
    flags[0] = 1;
    OK(cuStreamSynchronize(stream));
    ASSERT(!flags[1]);
    expect_launches(1);
}

// So it is with a graph that spans several GPUs. Its kernels cannot be launched in its stream.
DUMPS(graph_in_other_context) {
    CUdeviceptr data = floats();
    CUgraphExec exec = instantiate(capture_ramp_and_add(new_stream(), CAPTURE_GLOBAL, data, 1));
    CUcontext other;
    OK(cuCtxCreate_v2(&other, 0, 0));
    CUstream stream = new_stream();
    OK(cuGraphLaunch(exec, stream));
    OK(cuStreamSynchronize(stream));
    if (has_checks && !is_within_reach(data)) expect_on_stderr("of launch 1 (ramp) was not checked");
    OK(cuCtxSetCurrent(context));
    assert_ramp(data, 11, 1);
    expect_on_stderr("a kernel of another context");
    if (has_checks) expect_on_stderr("several of its kernels write the same memory");
    expect_launches(2);
}

// The graph is destroyed while it runs, and its last node still needs what it owns.
WITH(graph_owns_object, "--dump ramp") {
    static volatile bool is_destroyed, was_there;
    CUdeviceptr data = floats();
    CUstream stream = new_stream();
    CUgraph graph;
    CUuserObject object;
    CUhostFn use = [](void *) { was_there = !is_destroyed; }, destroy = [](void *) { is_destroyed = true; };
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(ramp, stream, data, 1.f, N));
    OK(LAUNCH(delay, stream, 200));
    OK(cuLaunchHostFunc(stream, use, nullptr));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuUserObjectCreate(&object, &data, destroy, 1, 1));
    OK(cuGraphRetainUserObject(graph, object, 1, 1));
    CUgraphExec exec = instantiate(graph);
    OK(cuGraphDestroy(graph));
    OK(cuGraphLaunch(exec, stream));
    OK(cuGraphExecDestroy(exec));
    OK(cuStreamSynchronize(stream));
    ASSERT(was_there);
    expect_dump(1, "ramp", 0, "after", 1, 1);
}

// Only the driver knows which branch of an update stands for which, so it gets to run the graph once that matters.
DUMPS(branch_changed_after_update) {
    CUdeviceptr left = floats(), right = floats();
    CUstream stream = new_stream();
    CUgraph graphs[2];
    CUgraphNode lefts[2];
    for (int at = 0; at < 2; at++) {
        OK(cuGraphCreate(&graphs[at], 0));
        lefts[at] = add_kernel_node(graphs[at], node_params(ramp, Arguments(left, 10.f * at, N)));
        add_kernel_node(graphs[at], node_params(ramp, Arguments(right, 20.f * at, N)));
    }
    CUgraphExec exec = instantiate(graphs[0]);
    UpdateResult update;
    OK(cuGraphExecUpdate_v2(exec, graphs[1], &update));
    OK(cuGraphLaunch(exec, stream));
    assert_ramp(left, 10, 1);
    expect_dump(0, "ramp", 0, "after", 10, 1);

    float start = 30;
    Arguments later(left, start, N);
    KernelNodeParams params = node_params(ramp, later);
    OK(cuGraphExecKernelNodeSetParams_v2(exec, lefts[0], &params));
    OK(cuGraphLaunch(exec, stream));
    assert_ramp(left, 30, 1);
    assert_ramp(right, 20, 1);
    expect_dump(0, "ramp", 0, "after", 30, 1);
    expect_on_stderr("cuGraphExecKernelNodeSetParams_v2 has changed");
}
