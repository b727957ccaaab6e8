// Every kind of allocation, and memory that goes away.
#include "scenario.h"

static int launches;

static void fill(CUdeviceptr data, int count = N, CUstream stream = nullptr) {
    OK(LAUNCH(ramp, stream, data, float(++launches), count));
    expect_dump(launches, "ramp", 0, "after", launches, 1, count);
}

static void fill_and_check(CUdeviceptr data, int count = N) {
    fill(data, count);
    assert_ramp(data, launches, 1, count);
}

DUMPS(allocations) {
    CUdeviceptr data;
    size_t pitch;
    OK(cuMemAllocPitch_v2(&data, &pitch, 100 * sizeof(float), 7, 4));
    fill_and_check(data, pitch * 7 / sizeof(float));
    OK(cuMemFree_v2(data));

    OK(cuMemAllocManaged(&data, BYTES, 1));
    fill_and_check(data);
    ASSERT(reinterpret_cast<float *>(data)[1] == launches + 1);
    OK(cuMemFree_v2(data));

    void *host;
    OK(cuMemAllocHost_v2(&host, BYTES));
    fill_and_check(reinterpret_cast<CUdeviceptr>(host));
    OK(cuMemFreeHost(host));

    OK(cuMemHostAlloc(&host, BYTES, 2));
    OK(cuMemHostGetDevicePointer_v2(&data, host, 0));
    fill_and_check(data);
    OK(cuMemFreeHost(host));

    OK(cuMemHostRegister_v2(host = aligned_alloc(4096, 8192), 8192, 2));
    OK(cuMemHostGetDevicePointer_v2(&data, host, 0));
    fill_and_check(data, 2048);
    OK(cuMemHostUnregister(host));
}

DUMPS(stream_ordered_allocations) {
    CUstream stream = new_stream();
    CUmemoryPool pool;
    MemoryProperties properties{1, 0, {1, 0}};
    OK(cuMemPoolCreate(&pool, &properties));
    OK(LAUNCH(delay, stream, 50));
    launches++;
    for (int round = 0; round < 4; round++) {
        CUdeviceptr data;
        OK(round % 2 ? cuMemAllocFromPoolAsync(&data, BYTES, pool, stream) : cuMemAllocAsync(&data, BYTES, stream));
        fill(data, N, stream);
        OK(cuMemFreeAsync(data, stream));
    }
    OK(cuStreamSynchronize(stream));
}

// One array over two mappings, in a range with unmapped addresses behind it.
DUMPS(virtual_memory) {
    MemoryProperties properties{1, 0, {1, 0}};
    AccessDescription access{{1, 0}, 3};
    size_t piece;
    CUdeviceptr data;
    OK(cuMemGetAllocationGranularity(&piece, &properties, 0));
    OK(cuMemAddressReserve(&data, 4 * piece, 0, 0, 0));
    for (int at = 0; at < 2; at++) {
        CUmemHandle handle;
        OK(cuMemCreate(&handle, piece, &properties, 0));
        OK(cuMemMap(data + at * piece, piece, 0, handle, 0));
        OK(cuMemRelease(handle));
    }
    OK(cuMemSetAccess(data, 2 * piece, &access, 1));
    fill_and_check(data, 2 * piece / sizeof(float));
    OK(cuMemUnmap(data, 2 * piece));
    OK(cuMemAddressFree(data, 4 * piece));
}

// Each buffer is freed with its kernel still queued, and its address comes back with another size.
DUMPS(freed_at_once) {
    for (int count = 3000; count > 0; count -= 1000) {
        CUdeviceptr data = floats(count);
        OK(LAUNCH(delay, nullptr, 20));
        launches++;
        fill(data, count);
        OK(cuMemFree_v2(data));
    }
}

DUMPS(contexts) {
    const char *image = read_image("kernels.image");
    for (int round = 0; round < 2; round++) {
        CUcontext own;
        OK(cuCtxCreate_v2(&own, 0, 0));
        OK(cuModuleLoadData(&module, image));
        OK(cuModuleGetFunction(&ramp, module, "_Z4rampPffi"));
        fill_and_check(floats());
        OK(cuCtxDestroy_v2(own));
    }
    CUcontext current;
    OK(cuCtxGetCurrent(&current));
    ASSERT(current == context);
}
