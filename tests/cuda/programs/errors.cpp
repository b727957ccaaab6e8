// Calls that fail, at once or late, and the facts that their reasons must give.
#include "scenario.h"
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

BUG(launch_limits, "") {
    CUdeviceptr data = floats();
    float start = 0;
    Arguments full(data, start, N);
    Arguments few(data, N);
    auto either = [bug](unsigned bad, unsigned good) { return bug ? bad : good; };
    OK(cuLaunchKernel(ramp, 37, 1, 1, 96, 1, 1, 0, 0, full, 0));
    FAILS_IF_BUG(cuLaunchKernel(ramp, 1, 1, 1, 48, either(40, 4), 1, 0, 0, full, 0), "'48', '40', '1024', '37', '96'");
    FAILS_IF_BUG(cuLaunchKernel(ramp, 1, 1, 1, 1, 1, either(77, 7), 0, 0, full, 0), "'77', '64'");
    FAILS_IF_BUG(cuLaunchKernel(ramp, 1, either(70000, 7), 1, 32, 1, 1, 0, 0, full, 0), "'70000', '65535'");
    FAILS_IF_BUG(cuLaunchKernel(ramp, either(0, 1), 1, 1, 32, 1, 1, 0, 0, full, 0), "'grid'");
    FAILS_IF_BUG(cuLaunchKernel(narrow, 1, 1, 1, either(256, 128), 1, 1, 0, 0, few, 0), "'256', '128'");
    if (!bug) OK(cuFuncSetAttribute(ramp, FUNCTION_MAX_DYNAMIC_SHARED, 65536));
    FAILS_IF_BUG(cuLaunchKernel(ramp, 1, 1, 1, 32, 1, 1, 65536, 0, full, 0),
                 "'65536|64 KiB|64.0 KiB', '49152|48 KiB|48.0 KiB'");
    OK(cuCtxSynchronize());
    expect_launches(bug ? 1 : 7);
}

BUG(memory_errors, "") {
    static char host[2 * BYTES];
    CUdeviceptr data = floats(), large = floats(37 << 18), more;
    FAILS_IF_BUG(cuMemcpyHtoD_v2(data + 400, host, bug ? 3700 : 3600), "'400', '3700', '4000'");
    FAILS_IF_BUG(cuMemcpyDtoH_v2(host, data, bug ? 4004 : 4000), "'4004', '4000'");
    FAILS_IF_BUG(cuMemsetD32_v2(data, 0, bug ? 1500 : 1000), "'6000|1500', '4000'");
    FAILS_IF_BUG(cuMemAlloc_v2(&more, bug ? 1ull << 42 : 16), "'37 MiB|37.0 MiB|38797312'");
    FAILS_IF_BUG(cuMemFree_v2(bug ? data + 256 : data), "'256', 'mem1'");
    if (bug) OK(cuMemFree_v2(large));
    FAILS_IF_BUG(cuMemcpyDtoH_v2(host, large, 16), "'mem2', 'cuMemFree_v2'");
    FAILS_IF_BUG(cuMemFree_v2(large), "'mem2', 'freed|released'");
}

BUG(handles_and_modules, "") {
    CUdeviceptr data = floats();
    CUfunction function;
    CUmodule loaded;
    FAILS_IF_BUG(cuLaunchKernel(bug ? nullptr : ramp, 1, 1, 1, 1, 1, 1, 0, 0, Arguments(data, 0.f, N), 0), "'NULL'");
    FAILS_IF_BUG(cuModuleGetFunction(&function, module, bug ? "divide" : "untyped"), "'_Z6dividePKfS0_Pfi'");
    FAILS_IF_BUG(cuModuleLoadData(&loaded, read_image(bug ? "foreign.image" : "kernels.image")),
                 "'sm_75|sm_100|7.5|10.0'");
    OK(cuCtxSynchronize());
    if (bug) OK(cuCtxSetCurrent(nullptr));
    FAILS_IF_BUG(cuMemAlloc_v2(&data, 16), "'current'");
}

// A real driver does not check destroyed streams and events, so those are not tried.
BUG(stale_handles, "") {
    CUevent event;
    CUcontext own;
    CUdeviceptr data;
    OK(cuEventCreate(&event, 0));
    FAILS_IF_BUG(cuEventRecord(bug ? nullptr : event, nullptr), "'hEvent is NULL'");
    OK(cuCtxCreate_v2(&own, 0, 0));
    OK(cuCtxPushCurrent_v2(own));
    if (bug) OK(cuCtxDestroy_v2(own));
    FAILS_IF_BUG(cuMemAlloc_v2(&data, 16), "'current context'");
}

BUG(missing_device_and_fork, "") {
    CUdevice device;
    int status;
    FAILS_IF_BUG(cuDeviceGet(&device, bug ? 99 : 0), "'no device 99'");
    pid_t child = fork();
    if (child == 0 && bug) FAILS_IF_BUG(cuDeviceGet(&device, 0), "'forked'");
    if (child == 0) _exit(0);
    ASSERT(waitpid(child, &status, 0) == child && status == 0);
}

BUG(libraries_and_ptx, "") {
    CUlibrary library;
    CUkernel kernel;
    CUfunction function;
    CUmodule loaded;
    OK(cuLibraryLoadData(&library, read_image("kernels.image"), nullptr, nullptr, 0, nullptr, nullptr, 0));
    FAILS_IF_BUG(cuLibraryGetKernel(&kernel, library, bug ? "ramp" : "_Z4rampPffi"), "'_Z4rampPffi', 'extern'");

    char ptx[128];
    snprintf(ptx, sizeof ptx, ".version 7.0\n.target sm_75\n.address_size 64\n.entry k() { %s; }",
             bug ? "bogus" : "ret");
    FAILS_IF_BUG(cuModuleLoadData(&loaded, ptx), "'build log', 'bogus'");

    // Which of these fails depends on how lazily the driver loads.
    const char *image = read_image(bug ? "foreign.image" : "kernels.image");
    CUresult result = cuLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0);
    if (!result) result = cuLibraryGetKernel(&kernel, library, "untyped");
    if (!result) result = cuKernelGetFunction(&function, kernel);
    ASSERT(result == (bug ? CUDA_ERROR_NO_BINARY_FOR_GPU : CUDA_SUCCESS));
    if (bug)
        expect("findings", "'sm_75|sm_100', '-arch=sm_'", "'kind': 'error', 'result': 'CUDA_ERROR_NO_BINARY_FOR_GPU'");
}

BUG(broken_capture, "") {
    CUdeviceptr data = floats(), more;
    CUstream stream = new_stream();
    CUgraph graph;
    OK(cuStreamBeginCapture_v2(stream, bug ? CAPTURE_GLOBAL : CAPTURE_RELAXED));
    OK(LAUNCH(ramp, stream, data, 0.f, N));
    FAILS_IF_BUG(cuMemAlloc_v2(&more, 16), "");
    FAILS_IF_BUG(cuStreamEndCapture(stream, &graph), "'cuMemAlloc_v2'");
}

static const CUdeviceptr WILD = 0xdead0000;

// Results are not checked here: under --sync the fault may come out of any of these calls.
static void scale_among_others(CUdeviceptr in, CUdeviceptr out, bool bug) {
    OK(LAUNCH(untyped, nullptr, in, N));
    OK(cuCtxSynchronize());
    LAUNCH(delay, nullptr, 200);
    LAUNCH(scale, nullptr, in, out, 2.f, N);
    LAUNCH(add, nullptr, in, 1.f, N);
    ASSERT(cuCtxSynchronize() == (bug ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS));
}

BUG(late_fault, "--progress off") {
    scale_among_others(floats(), bug ? WILD : floats(), bug);
    if (bug) expect("findings", "'delay', 'scale', 'add'", "'kind': 'fault', 'function': 'cuCtxSynchronize'");
}

BUG(wild_pointer, "--sync --dump scale") {
    scale_among_others(floats(), bug ? WILD : floats(), bug);
    if (!bug) return expect_dump(3, "scale", 1, "after", 0, 2);
    expect("findings", "'0xdead0000'", "'kind': 'fault', 'launch': 3, 'kernel': 'scale'");
    expect_dump(3, "scale", 0, "before", 0, 1);
}

// Large, since a small allocation's page stays mapped.
BUG(freed_pointer, "--sync") {
    CUdeviceptr in = floats(), out = floats(64 << 20);
    if (bug) OK(cuMemFree_v2(out));
    scale_among_others(in, out + (128 << 20), bug);
    if (bug) expect("findings", "'mem2', 'freed|released'", "'kind': 'fault', 'launch': 3, 'kernel': 'scale'");
}

BUG(sync_during_capture, "--sync") {
    CUdeviceptr data = floats();
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(ramp, stream, data, 0.f, N));
    OK(LAUNCH(poke, stream, bug ? WILD : data, 0ll, 1.f));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    cuGraphLaunch(exec, stream);
    ASSERT(cuCtxSynchronize() == (bug ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS));
    if (bug) expect("findings", "'poke'", "'kind': 'fault'");
}

BUG(captured_fault, "--capture scale") {
    scale_among_others(floats(), bug ? WILD : floats(), bug);
    expect("index", "'capture', 'program'", "'event': 'launch', 'number': 3");
    expect_dump(3, "scale", 0, "before", 0, 1);
    if (bug) expect("findings", "'scale'", "'kind': 'fault'");
}

// Whatever gputap asks the driver now fails too, which says nothing about the driver's age or gputap's kernel.
BUG(launch_after_fault, "--dump *") {
    CUdeviceptr data = floats();
    OK(LAUNCH(poke, nullptr, bug ? WILD : data, 0ll, 1.f));
    ASSERT(cuCtxSynchronize() == (bug ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS));
    ASSERT(LAUNCH(ramp, nullptr, data, 0.f, N) == (bug ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS));
    expect_not_on_stderr("12.4");
    expect_not_on_stderr("parameters");
    if (bug) expect("findings", "'poke'", "'kind': 'fault'");
}

BUG(hang, "") {
    auto kill_soon = [](void *) -> void * {
        usleep(700000);
        raise(SIGKILL);
        return nullptr;
    };
    pthread_t killer;
    OK(LAUNCH(delay, nullptr, bug ? 3000 : 1));
    if (bug) {
        expect("findings", "", "'kind': 'unfinished', 'function': 'cuCtxSynchronize'");
        expect("findings", "'delay'", "'kind': 'unfinished'");
        expect("log", "", "'function': 'cuCtxSynchronize', 'result': null");
        expect_kill();
        pthread_create(&killer, nullptr, kill_soon, nullptr);
    }
    OK(cuCtxSynchronize());
}
