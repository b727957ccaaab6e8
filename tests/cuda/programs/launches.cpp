// Every way to launch a kernel and to pass it a pointer.
#include "scenario.h"
#include <dlfcn.h>

// Each of the first `count` launches added 1 to a ramp from 0.
static void expect_additions(CUdeviceptr data, int count) {
    assert_ramp(data, count, 1);
    for (int launch = 1; launch <= count; launch++) {
        expect_dump(launch, "add", 0, "before", launch - 1, 1);
        expect_dump(launch, "add", 0, "after", launch, 1);
    }
    expect_launches(count);
}

DUMPS(entry_points) {
    CUdeviceptr data = uploaded_ramp(0);
    float one = 1;
    Arguments arguments(data, one, N);
    struct {
        CUdeviceptr data;
        float amount;
        int count;
    } packed{data, 1, N};
    size_t size = sizeof packed;
    void *extra[] = {EXTRA_BUFFER, &packed, EXTRA_SIZE, &size, nullptr};
    LaunchConfig config{{4, 1, 1}, {128, 1, 1}};
    CUlibrary library;
    CUkernel kernel;
    CUfunction of_kernel;
    OK(cuLibraryLoadData(&library, read_image("kernels.image"), nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(cuLibraryGetKernel(&kernel, library, "_Z3addPffi"));
    OK(cuKernelGetFunction(&of_kernel, kernel));

    OK(cuLaunchKernel(add, 4, 1, 1, 128, 1, 1, 0, nullptr, arguments, nullptr));
    OK(cuLaunchKernel(add, 4, 1, 1, 128, 1, 1, 0, nullptr, nullptr, extra));
    OK(cuLaunchKernelEx(&config, add, arguments, nullptr));
    OK(cuLaunchKernelEx(&config, kernel, nullptr, extra));
    OK(cuLaunchCooperativeKernel(add, 4, 1, 1, 128, 1, 1, 0, nullptr, arguments));
    OK(LAUNCH(kernel, CU_STREAM_LEGACY, data, 1.f, N));
    OK(LAUNCH(of_kernel, CU_STREAM_PER_THREAD, data, 1.f, N));
    OK(cuLaunchKernel_ptsz(add, 4, 1, 1, 128, 1, 1, 0, nullptr, arguments, nullptr));
    OK(cuLaunchKernelEx_ptsz(&config, kernel, arguments, nullptr));
    OK(cuLaunchCooperativeKernel_ptsz(add, 4, 1, 1, 128, 1, 1, 0, nullptr, arguments));
    expect_additions(data, 10);
    expect("dumps", "", "'launch': 4, 'type': 'f32'");
}

// As the CUDA runtime does it: dlsym for cuGetProcAddress, which is then asked for itself.
DUMPS(lookups) {
    CUdeviceptr data = uploaded_ramp(0);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *found;
    auto look_up = reinterpret_cast<decltype(&cuGetProcAddress_v2)>(dlsym(driver, "cuGetProcAddress_v2"));
    OK(look_up("cuGetProcAddress", &found, 12000, 0, nullptr));
    look_up = reinterpret_cast<decltype(look_up)>(found);
    void *launchers[4] = {dlsym(driver, "cuLaunchKernel")};
    OK(look_up("cuLaunchKernel", &launchers[1], 12000, 0, nullptr));
    OK(look_up("cuLaunchKernel", &launchers[2], 12000, LOOKUP_PER_THREAD, nullptr));
    OK(cuGetProcAddress("cuLaunchKernel", &launchers[3], 11030, 0));
    for (void *launcher : launchers) {
        auto launch = reinterpret_cast<decltype(&cuLaunchKernel)>(launcher);
        OK(launch(add, 4, 1, 1, 128, 1, 1, 0, nullptr, Arguments(data, 1.f, N), nullptr));
    }
    expect_additions(data, 4);
    expect("log", "", "'function': 'cuLaunchKernel_ptsz', 'result': 'CUDA_SUCCESS'");

    ASSERT(!dlsym(driver, "cuNoSuchFunction") && dlerror());
    int status = 0;
    OK(look_up("cuNoSuchFunction", &found, 12000, 0, &status));
    ASSERT(!found && status == 1);
    size_t total;
    OK(look_up("cuDeviceTotalMem", &found, 12000, 0, nullptr));
    OK(reinterpret_cast<decltype(&cuDeviceTotalMem_v2)>(found)(&total, 0));
    expect("log", "", "'function': 'cuDeviceTotalMem_v2', 'api': 'CUDA'");
}

DUMPS(pointers) {
    CUdeviceptr in = uploaded_ramp(5), out = uploaded_ramp(0);
    OK(LAUNCH(scale_pair, nullptr, Pair{N, in, 3, out}));
    expect_dump(1, "scale_pair", 0, "after", 5, 1, N, offsetof(Pair, in));
    expect_dump(1, "scale_pair", 0, "before", 0, 1, N, offsetof(Pair, out));
    expect_dump(1, "scale_pair", 0, "after", 15, 3, N, offsetof(Pair, out));

    OK(LAUNCH(add, nullptr, in + 100 * sizeof(float), 2.f, N - 100));
    expect_dump(2, "add", 0, "after", 107, 1, N - 100);

    OK(LAUNCH(scale, nullptr, out, out, 2.f, N));
    expect_dump(3, "scale", 0, "before", 15, 3);
    expect_dump(3, "scale", 1, "after", 30, 6);
    assert_ramp(out, 30, 6);

    OK(LAUNCH(scale, nullptr, CUdeviceptr(0), out, 2.f, 0));
    expect_dump(4, "scale", 1, "after", 30, 6);
    OK(cuCtxSynchronize());
}

DUMPS(types) {
    CUdeviceptr ints = floats(), doubles = floats(2 * N), bytes = floats(N / 4), plain = floats();
    OK(LAUNCH(typed, nullptr, ints, doubles, bytes, N));
    OK(LAUNCH(untyped, nullptr, plain, N));
    assert_ramp(plain, 0, 1);
    expect("dumps", "", "'launch': 1, 'arg': 0, 'when': 'after', 'type': 'i32'");
    expect("dumps", "", "'launch': 1, 'arg': 1, 'when': 'after', 'type': 'f64'");
    expect("dumps", "", "'launch': 1, 'arg': 2, 'when': 'after', 'type': 'u8'");
    expect_dump(2, "untyped", 0, "after", 0, 1);
}
