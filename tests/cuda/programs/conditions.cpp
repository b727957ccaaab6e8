// The bodies of a graph's conditional nodes.
#include "scenario.h"
#include <math.h>

// A graph that fills `data` with a ramp from 0, and then runs one of two bodies.
struct Choice {
    CUgraph graph, *bodies;

    Choice(CUdeviceptr data, bool takes_first) {
        OK(cuGraphCreate(&graph, 0));
        CUgraphNode first = add_kernel(graph, ramp, Arguments(data, 0.f, N)), node;
        NodeParams params{NODE_CONDITIONAL, {}, {0, CONDITION_IF, 2, nullptr, context}};
        OK(cuGraphConditionalHandleCreate(&params.conditional.handle, graph, context, takes_first, CONDITION_HAS_DEFAULT));
        OK(cuGraphAddNode(&node, graph, &first, 1, &params));
        bodies = params.conditional.bodies;
    }

    static CUgraphNode add_kernel(CUgraph graph, CUfunction kernel, void **arguments) {
        CUgraphNode node;
        KernelNodeParams params{kernel, {4, 1, 1}, {128, 1, 1}, 0, arguments};
        OK(cuGraphAddKernelNode_v2(&node, graph, nullptr, 0, &params));
        return node;
    }

    void launch() {
        CUgraphExec exec;
        OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
        OK(cuGraphLaunch(exec, new_stream()));
    }
};

DUMPS(conditional_bodies) {
    CUdeviceptr data = floats(), taken = floats(), left = uploaded_ramp(7);
    Choice choice(data, false);
    Choice::add_kernel(choice.bodies[0], scale, Arguments(data, left, 2.f, N));
    Choice::add_kernel(choice.bodies[1], scale, Arguments(data, taken, 3.f, N));
    choice.launch();
    assert_ramp(taken, 0, 3);
    expect_dump(2, "scale", 1, "after", 7, 1);
    expect_dump(3, "scale", 1, "after", 0, 3);
    expect_launches(3);
    expect_on_stderr("may run never or often");
}

BUG(nan_in_conditional_body, "--check nan") {
    CUdeviceptr data = floats(), out = uploaded_ramp(0);
    Choice choice(data, bug);
    Choice::add_kernel(choice.bodies[0], poke, Arguments(out, 617ll, NAN));
    Choice::add_kernel(choice.bodies[1], scale, Arguments(data, floats(), 3.f, N));
    choice.launch();
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "'after its whole graph'", "'kind': 'nan', 'launch': 2, 'kernel': 'poke', 'element': 617");
}

BUG(overrun_in_conditional_body, "--check bounds") {
    CUdeviceptr data = floats();
    Choice choice(data, true);
    Choice::add_kernel(choice.bodies[0], poke, Arguments(data, bug ? 1000ll : 999ll, 1.f));
    choice.launch();
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "'a later node with that memory may be to blame'", "'kind': 'bounds', 'offset': 4000");
}

// The graph's one plain kernel is not the only suspect.
BUG(fault_in_conditional_body, "") {
    CUdeviceptr data = floats();
    Choice choice(data, true);
    Choice::add_kernel(choice.bodies[0], poke, Arguments(bug ? 0xdead0000ull : data, 0ll, 1.f));
    choice.launch();
    ASSERT(cuCtxSynchronize() == (bug ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS));
    if (bug) expect("findings", "'2 launches may have been running', 'poke', '0xdead0000'", "'kind': 'fault'");
}

// Only the body that does not run would read unwritten memory.
WITH(body_that_does_not_run, "--check uninit") {
    CUdeviceptr data = floats();
    Choice choice(data, false);
    Choice::add_kernel(choice.bodies[0], scale, Arguments(floats(), data, 2.f, N));
    choice.launch();
    assert_ramp(data, 0, 1);
    if (has_checks) expect_on_stderr("several of its kernels write the same memory");
    expect("index", "'order', 'uninit', 'do not judge them'", "'event': 'gap'");
}

// A dump after the graph cannot show what the first kernel wrote.
DUMPS(body_overwrites_earlier_node) {
    CUdeviceptr data = floats();
    Choice choice(data, true);
    Choice::add_kernel(choice.bodies[0], ramp, Arguments(data, 5.f, N));
    choice.launch();
    assert_ramp(data, 5, 1);
    expect_on_stderr("several of its kernels write the same memory");
    expect("index", "'buffers', 'write the same memory'", "'event': 'gap'");
}
