// Memory of other contexts and devices, and memory that nobody may read.
#include "scenario.h"
#include <math.h>

static void launch_beside(CUdeviceptr other, CUstream stream = nullptr) {
    CUdeviceptr out = floats();
    OK(LAUNCH(beside, stream, out, other, 7.f, 0));
    assert_ramp(out, 7, 0, 1);
}

static void expect_skipped(int launch, const char *reason, bool excused) {
    expect("dumps", reason, "'launch': %d, 'arg': 1, 'when': 'after', 'path': null", launch);
    expect("index", reason, "'launch': %d, 'arg': 1, 'excused': %s", launch, excused ? "true" : "null");
}

static void poke_nan_if(bool bug, CUdeviceptr data, CUstream stream = nullptr) {
    OK(LAUNCH(ramp, stream, data, 0.f, N));
    OK(LAUNCH(poke, stream, data, 617ll, bug ? NAN : 1.f));
    OK(cuStreamSynchronize(stream));
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 2, 'kernel': 'poke', 'element': 617");
}

// Becomes the thread's context.
static void enter_new_context(CUdevice device) {
    CUcontext own;
    OK(cuCtxCreate_v2(&own, 0, device));
    load_kernels();
}

static void need_peer() {
    int count, can = 0;
    OK(cuDeviceGetCount(&count));
    if (count > 1) OK(cuDeviceCanAccessPeer(&can, 0, 1));
    if (!can) skip("it needs two devices that are peers");
}

BUG(nan_in_managed_memory, "--check nan") {
    CUdeviceptr data;
    OK(cuMemAllocManaged(&data, BYTES, 1));
    enter_new_context(0);
    poke_nan_if(bug, data);
}

BUG(nan_in_peer_memory, "--check nan") {
    need_peer();
    CUdeviceptr data = floats();
    enter_new_context(1);
    OK(cuCtxEnablePeerAccess(context, 0));
    poke_nan_if(bug, data);
    // Our look behind this kernel needs the access that the program ends while it runs.
    OK(LAUNCH(beside, nullptr, floats(), data, 7.f, 100));
    OK(cuCtxDisablePeerAccess(context));
    OK(cuCtxSynchronize());
}

// What is allocated in a green context outlives it.
BUG(nan_in_green_context, "--check nan,bounds") {
    DeviceResource processors{};
    void *description;
    CUgreenCtx green;
    CUcontext converted;
    CUstream stream;
    CUdeviceptr of_primary = floats();
    OK(cuDeviceGetDevResource(0, &processors, 1));
    OK(cuDevResourceGenerateDesc(&description, &processors, 1));
    OK(cuGreenCtxCreate(&green, description, 0, 1));
    OK(cuGreenCtxStreamCreate(&stream, green, STREAM_NON_BLOCKING, 0));
    OK(cuCtxFromGreenCtx(&converted, green));
    OK(cuCtxSetCurrent(converted));
    load_kernels();
    CUdeviceptr of_green = floats();
    poke_nan_if(bug, of_primary, stream);
    OK(cuStreamDestroy_v2(stream));
    OK(cuCtxSetCurrent(context));
    OK(cuGreenCtxDestroy(green));
    load_kernels();
    OK(LAUNCH(ramp, nullptr, of_green, 1.1f, N + bug));
    OK(cuMemFree_v2(of_green));
    if (bug) expect("findings", "", "'kind': 'bounds', 'launch': 3, 'offset': 4000");
}

// The driver can copy it, but a kernel in this context may fault.
DUMPS(memory_of_another_context) {
    CUdeviceptr data = uploaded_ramp(3);
    enter_new_context(0);
    launch_beside(data);
    expect_dump(1, "beside", 1, "after", 3, 1);
    if (has_checks && !is_within_reach(data)) expect_on_stderr("of launch 1 (beside) was not checked");
}

BUG(nan_in_pool_of_peer, "--check nan,uninit") {
    need_peer();
    CUmemoryPool pool;
    CUdeviceptr data;
    MemoryProperties properties{1, 0, {1, 1}};
    AccessDescription access{{1, 0}, 3};
    OK(cuMemPoolCreate(&pool, &properties));
    OK(cuMemAllocFromPoolAsync(&data, BYTES, pool, nullptr));
    expect_on_stderr("no access to its pool");
    OK(cuMemPoolSetAccess(pool, &access, 1));
    poke_nan_if(bug, data);
    access.access = 0;
    OK(cuMemPoolSetAccess(pool, &access, 1));
    launch_beside(data);
    expect_on_stderr("of launch 3 (beside) was not checked");
}

DUMPS(mapped_without_access) {
    CUdeviceptr data = reserved(piece_bytes());
    AccessDescription none{{1, 0}, 0};
    map_piece(data);
    OK(cuMemSetAccess(data, piece_bytes(), &none, 1));
    launch_beside(data);
    expect_skipped(1, "'no access'", false);
    if (has_checks) expect_on_stderr("of launch 1 (beside) was not checked");
}

// As NCCL's ranks have it: made here or imported, and right behind ordinary memory.
DUMPS(multicast_memory) {
    enum { MULTICAST_SUPPORTED = 132, FILE_DESCRIPTOR = 1 };
    int is_supported, shared;
    need_peer();
    OK(cuDeviceGetAttribute(&is_supported, MULTICAST_SUPPORTED, 0));
    if (!is_supported) skip("it needs multicast memory");
    size_t piece = piece_bytes();
    MulticastProperties team{2, piece, FILE_DESCRIPTOR};
    MemoryProperties properties{1, FILE_DESCRIPTOR, {1, 0}};
    AccessDescription access{{1, 0}, 3};
    CUmemHandle handles[2], memory;
    OK(cuMulticastCreate(&handles[0], &team));
    OK(cuMemExportToShareableHandle(&shared, handles[0], FILE_DESCRIPTOR, 0));
    OK(cuMemImportFromShareableHandle(&handles[1], reinterpret_cast<void *>(size_t(shared)), FILE_DESCRIPTOR));
    for (int device = 0; device < 2; device++) OK(cuMulticastAddDevice(handles[device], device));
    OK(cuMemCreate(&memory, piece, &properties, 0));
    OK(cuMulticastBindMem(handles[0], 0, memory, 0, piece, 0));

    CUdeviceptr data = reserved(3 * piece);
    map_piece(data);
    for (int at = 1; at < 3; at++) {
        OK(cuMemMap(data + at * piece, piece, 0, handles[at - 1], 0));
        OK(cuMemSetAccess(data + at * piece, piece, &access, 1));
        OK(cuMemRelease(handles[at - 1]));
        launch_beside(data + at * piece);
        expect_skipped(at, "'multicast'", true);
    }
    OK(LAUNCH(ramp, nullptr, data + piece - BYTES, 5.f, N));
    expect_dump(3, "ramp", 0, "after", 5, 1);
    expect_on_stderr("left unread, which is no gap: 2 buffers (");
    if (has_checks) expect_on_stderr("not followed: 2 pointers to scratch memory or the like");
}

// The upper range is reserved first, so the lower one is no sign of it. The last one is asked for as its sequel.
DUMPS(adjoining_reservations) {
    constexpr size_t RANGE = 64 << 20;
    size_t piece = piece_bytes();
    CUdeviceptr lower = reserved(3 * RANGE), upper = lower + RANGE, sequel = upper + RANGE;
    OK(cuMemAddressFree(lower, 3 * RANGE));
    if (reserved(RANGE, upper) != upper || reserved(RANGE, lower) != lower || reserved(RANGE, sequel) != sequel)
        skip("the driver does not reserve the addresses that it is asked for");
    map_piece(upper - piece), map_piece(upper), map_piece(sequel - piece), map_piece(sequel);
    int across = N + piece / sizeof(float);
    OK(LAUNCH(ramp, nullptr, upper - BYTES, 1.f, N));
    OK(LAUNCH(ramp, nullptr, sequel - BYTES, 2.f, across));
    expect_dump(1, "ramp", 0, "after", 1, 1);
    expect_dump(2, "ramp", 0, "after", 2, 1, across);
}

// Large, since a small allocation's page stays mapped.
DUMPS(pointers_into_nothing) {
    CUdeviceptr kept = floats(), freed = floats(16 << 20);
    OK(cuMemFree_v2(freed));
    OK(LAUNCH(beside, nullptr, kept, CUdeviceptr(0xdead0000), 7.f, 0));
    OK(LAUNCH(beside, nullptr, kept, freed + (32 << 20), 7.f, 0));
    OK(LAUNCH(beside, nullptr, kept, kept + BYTES, 7.f, 0));
    expect_skipped(1, "'no live allocation'", true);
    expect_skipped(2, "'freed'", true);
    expect_skipped(3, "'no live allocation'", true);
    if (!has_checks) return;
    // This is in a guard, which the driver knows as allocated.
    OK(LAUNCH(beside, nullptr, kept, kept + BYTES + 16, 7.f, 0));
    expect_skipped(4, "'no live allocation'", true);
}

// Such a device writes where the program got its memory from malloc.
DUMPS(pageable_memory) {
    enum { PAGEABLE_MEMORY_ACCESS = 88 };
    int is_supported;
    OK(cuDeviceGetAttribute(&is_supported, PAGEABLE_MEMORY_ACCESS, 0));
    if (!is_supported) skip("it needs a device that reaches pageable memory");
    OK(LAUNCH(scale, nullptr, uploaded_ramp(0), malloc(BYTES), 2.f, N));
    expect_skipped(1, "'pageable'", false);
    if (has_checks) expect_on_stderr("of launch 1 (scale) was not checked");
}

DUMPS(external_memory) {
    char name[100];
    OK(cuDeviceGetName(name, sizeof name, 0));
    if (strcmp(name, "Stand-in GPU")) skip("it needs memory of another API");
    CUdeviceptr data;
    ExternalBuffer buffer{0, BYTES};
    OK(cuExternalMemoryGetMappedBuffer(&data, &buffer, &buffer));
    OK(LAUNCH(ramp, nullptr, data, 4.f, N));
    OK(cuMemFree_v2(data));
    expect_dump(1, "ramp", 0, "after", 4, 1);
}
