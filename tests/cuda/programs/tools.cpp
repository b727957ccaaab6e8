// Device times, kept programs, the device report, and what a replay needs.
#include "scenario.h"
#include <initializer_list>
#include <unistd.h>

// The first kernel ends only when the host has queued the rest, so a timer that waited would show in flags[1].
WITH(times, "--time") {
    CUdeviceptr data = uploaded_ramp(0), copy = floats();
    CUstream stream = new_stream();
    volatile int *flags;
    OK(cuMemAllocHost_v2((void **)&flags, 2 * sizeof *flags));
    flags[0] = flags[1] = 0;
    OK(LAUNCH(await_host, stream, flags, 5000));
    OK(LAUNCH(delay, stream, 100));
    for (int round = 0; round < 3; round++) OK(LAUNCH(add, stream, data, 1.f, N));
    OK(cuMemcpyDtoDAsync_v2(copy, data, BYTES, stream));
    flags[0] = 1;
    assert_ramp(copy, 3, 1);
    ASSERT(!flags[1]);
    expect("stats", "", "'kind': 'kernel', 'name': 'add', 'count': 3, 'timed': 3");
    expect("stats", "", "'kind': 'kernel', 'name': 'delay', 'timed': 1, 'min_ns': {'least': 99000000}");
    expect("stats", "", "'kind': 'copy', 'name': 'cuMemcpyHtoD_v2', 'timed': 1, 'bytes': 4000");
    expect("stats", "", "'kind': 'copy', 'name': 'cuMemcpyDtoDAsync_v2', 'timed': 1, 'bytes': 4000");
}

WITH(times_in_graph, "--time") {
    CUdeviceptr data = uploaded_ramp(0);
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(delay, stream, 20));
    OK(LAUNCH(add, stream, data, 1.f, N));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    for (int round = 0; round < 2; round++) OK(cuGraphLaunch(exec, stream));
    assert_ramp(data, 2, 1);
    expect("stats", "", "'kind': 'kernel', 'name': 'delay', 'count': 2, 'timed': 2, 'min_ns': {'least': 19000000}");
}

// The second and third have the first one's image, and so its file.
WITH(programs_and_devices, "--programs --info") {
    CUmodule again;
    CUlibrary library;
    char name[100], marked[128];
    OK(cuModuleLoadData(&again, read_image("kernels.image")));
    OK(cuLibraryLoadData(&library, read_image("kernels.image"), nullptr, nullptr, 0, nullptr, nullptr, 0));
    for (const char *object : {"module1", "module2", "library1"})
        expect("index", "'programs/module1-', '.ptx|.fatbin'", "'event': 'program', 'object': '%s'", object);
    OK(cuDeviceGetName(name, sizeof name, 0));
    snprintf(marked, sizeof marked, "%s (in use)", name);
    expect_on_stderr(marked);
    expect("index", "", "'event': 'device', 'api': 'CUDA', 'name': '%s'", name);
}

static void set_bias(CUdeviceptr variable, float value) {
    OK(cuMemcpyHtoD_v2(variable, &value, sizeof value));
    OK(cuCtxSynchronize());
}

static void expect_biased(int launch, float first, float bias) {
    expect("index", "'bias'", "'event': 'launch', 'number': %d", launch);
    expect_dump(launch, "add_bias", 0, "before", first, 1);
    expect_dump(launch, "add_bias", 0, "after", first + bias, 1);
    expect_dump(launch, "add_bias", 2, "before", bias, 0, 1);
    expect_dump(launch, "add_bias", 2, "after", bias, 0, 1);
}

// The program's copy of the image is gone by the time of the launch.
WITH(capture, "--capture add_bias") {
    CUdeviceptr data = uploaded_ramp(0), variable;
    CUlibrary library;
    CUkernel kernel;
    CUfunction function;
    size_t size;
    char *image = const_cast<char *>(read_image("kernels.image"));
    OK(cuLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
    memset(image, 0, 1 << 20);
    OK(cuLibraryGetKernel(&kernel, library, "_Z8add_biasPfi"));
    OK(cuKernelGetFunction(&function, kernel));
    OK(cuLibraryGetGlobal(&variable, &size, library, "bias"));
    OK(cuFuncSetAttribute(function, FUNCTION_MAX_DYNAMIC_SHARED, 60000));
    set_bias(variable, 5);
    OK(LAUNCH(add, nullptr, data, 1.f, N));
    OK(LAUNCH(kernel, nullptr, data, N));
    OK(cuLaunchCooperativeKernel(function, 4, 1, 1, 128, 1, 1, 60000, nullptr, Arguments(data, N)));
    assert_ramp(data, 11, 1);
    expect_biased(2, 1, 5);
    expect_biased(3, 6, 5);
    expect("index", "'[8, 60000]', 'launch_attributes'", "'event': 'launch', 'number': 3, 'shared_bytes': 60000");
    // The first to be kept, although module1 was loaded before it.
    expect("index", "'.ptx|.fatbin'", "'event': 'program', 'id': 1, 'object': 'library1'");
}

WITH(capture_of_reachable_memory, "--capture add_to_listed") {
    CUdeviceptr first = uploaded_ramp(1), second = uploaded_ramp(2), in = uploaded_ramp(0), table = floats(4);
    CUdeviceptr listed[] = {first, second};
    CUfunction function;
    OK(cuModuleGetFunction(&function, module, "_Z13add_to_listedPPfPKfi"));
    OK(cuMemcpyHtoD_v2(table, listed, sizeof listed));
    OK(LAUNCH(function, nullptr, table, in + BYTES - sizeof(float), N));
    assert_ramp(second, N + 1, 0);
    // After the three parameters and the module's variable.
    expect_dump(1, "add_to_listed", 4, "before", 0, 1);
    expect_dump(1, "add_to_listed", first < second ? 5 : 6, "before", 1, 1);
    expect_dump(1, "add_to_listed", first < second ? 6 : 5, "after", N + 1, 0);
}

WITH(capture_in_graph, "--capture add_bias") {
    CUdeviceptr data = floats(), variable;
    CUfunction function;
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec exec;
    size_t size;
    OK(cuModuleGetFunction(&function, module, "_Z8add_biasPfi"));
    OK(cuModuleGetGlobal_v2(&variable, &size, module, "bias"));
    set_bias(variable, 7);
    OK(cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    OK(LAUNCH(ramp, stream, data, 1.f, N));
    OK(LAUNCH(function, stream, data, N));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphLaunch(exec, stream));
    assert_ramp(data, 8, 1);
    expect_biased(2, 1, 7);
    expect("index", "", "'event': 'program', 'id': 1, 'object': 'module1'");
}

// Each child is this scenario again, with the handle in a file. One of them checks no bounds itself.
WITH(shared_with_child, "--check bounds") {
    IpcHandle handle;
    CUdeviceptr data, base;
    size_t size;
    if (FILE *file = fopen("handle", "r")) {
        ASSERT(fread(&handle, sizeof handle, 1, file));
        OK(cuIpcOpenMemHandle_v2(&data, handle, 1));
        OK(cuIpcOpenMemHandle_v2(&base, handle, 1));
        ASSERT(base == data);
        OK(cuIpcCloseMemHandle(data));
        assert_ramp(data, 9, 1);
        OK(cuMemGetAddressRange_v2(&base, &size, data + 4));
        ASSERT(base == data);
        OK(cuIpcCloseMemHandle(data));
        return;
    }
    OK(cuIpcGetMemHandle(&handle, data = uploaded_ramp(9)));
    FILE *file = fopen("handle", "w");
    ASSERT(file && fwrite(&handle, sizeof handle, 1, file) && !fclose(file));
    // Under an emulator, only the process itself finds its program there.
    ASSERT(setenv("SELF", realpath("/proc/self/exe", nullptr), 1) == 0);
    ASSERT(system("\"$SELF\" shared_with_child plain") == 0);
    ASSERT(system("env -u GPUTAP_CHECK \"$SELF\" shared_with_child plain") == 0 && !unlink("handle"));
    OK(LAUNCH(add, nullptr, data, 1.f, N));
    assert_ramp(data, 10, 1);
    OK(cuMemFree_v2(data));
    expect_on_stderr("shared through IPC is not checked");
}
