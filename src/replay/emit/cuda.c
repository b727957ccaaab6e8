/* Runs one recorded CUDA launch, and compares its output with the recorded one. launch.h describes the launch.
 *
 *     ./reproduce [--relocate]
 *
 * It uses the first device of CUDA_VISIBLE_DEVICES, and needs the driver but no toolkit. Memory is mapped at the recorded
 * addresses. With --relocate, or where the driver refuses those, each region is an allocation of its own, whose end
 * compute-sanitizer can see, and the pointers are patched.
 *
 * Exits with 0 if the output matches bit for bit, 1 if it differs or the kernel faults, and 2 if it cannot run. */
#include "launch.h"
#include <dlfcn.h>

/* CUmemAllocationProp, CUmemAccessDesc and CUlaunchConfig. */
typedef struct {
    int type, handle_types, location_type, device;
    uint64_t unused[2];
} Properties;
typedef struct {
    int location_type, device, flags;
} Access;
typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    LaunchAttribute *attributes;
    unsigned attribute_count;
} Config;
enum { PINNED = 1, ON_DEVICE = 1, READ_WRITE = 3 };

#define DRIVER(X)                                                                                                      \
    X(cuInit, unsigned)                                                                                                \
    X(cuGetErrorName, int, const char **)                                                                              \
    X(cuDeviceGet, int *, int)                                                                                         \
    X(cuDeviceGetName, char *, int, int)                                                                               \
    X(cuDevicePrimaryCtxRetain, void **, int)                                                                          \
    X(cuCtxSetCurrent, void *)                                                                                         \
    X(cuCtxSynchronize, void)                                                                                          \
    X(cuMemAddressReserve, uint64_t *, size_t, size_t, uint64_t, uint64_t)                                             \
    X(cuMemAddressFree, uint64_t, size_t)                                                                              \
    X(cuMemGetAllocationGranularity, size_t *, const Properties *, int)                                                \
    X(cuMemCreate, uint64_t *, size_t, const Properties *, uint64_t)                                                   \
    X(cuMemMap, uint64_t, size_t, size_t, uint64_t, uint64_t)                                                          \
    X(cuMemSetAccess, uint64_t, size_t, const Access *, size_t)                                                        \
    X(cuMemAlloc_v2, uint64_t *, size_t)                                                                               \
    X(cuMemsetD8_v2, uint64_t, unsigned char, size_t)                                                                  \
    X(cuMemcpyHtoD_v2, uint64_t, const void *, size_t)                                                                 \
    X(cuMemcpyDtoH_v2, void *, uint64_t, size_t)                                                                       \
    X(cuModuleLoadData, void **, const void *)                                                                         \
    X(cuModuleGetFunction, void **, void *, const char *)                                                              \
    X(cuModuleGetGlobal_v2, uint64_t *, size_t *, void *, const char *)                                                \
    X(cuFuncGetAttribute, int *, int, void *)                                                                          \
    X(cuFuncSetAttribute, void *, int, int)                                                                            \
    X(cuLaunchKernelEx, const Config *, void *, void **, void **)

#define DECLARE(name, ...) static int (*name)(__VA_ARGS__);
DRIVER(DECLARE)

static void load_driver(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) give_up("cannot load NVIDIA's driver: %s", dlerror());
#define LOOK_UP(name, ...)                                                                                             \
    if (!(*(void **)&name = dlsym(driver, #name))) give_up("the driver has no " #name);
    DRIVER(LOOK_UP)
}

static const char *result_name(int result) {
    const char *name;
    return cuGetErrorName(result, &name) ? "an unknown error" : name;
}

static void check(int result, const char *call) {
    if (result) give_up("%.*s failed with %s", (int)strcspn(call, "("), call, result_name(result));
}
#define CHECK(call) check(call, #call)

/* The driver takes address space from the system in blocks of this size, so a hint fares best at their bounds. */
static const uint64_t BLOCK = 32 << 20;

static uint64_t round_down(uint64_t address, uint64_t unit) { return address / unit * unit; }
static uint64_t rounded_end(const Region *region, uint64_t unit) {
    return round_down(region->recorded + region->bytes + unit - 1, unit);
}

/* Finds the run of whole units that starts with region `first`, and returns the region after it. Regions with
 * addresses come in their order. */
static size_t find_run(size_t first, uint64_t unit, uint64_t *start, size_t *bytes) {
    const Region *regions = launch.regions;
    size_t next = first + 1;
    while (next < launch.region_count && regions[next].kind == ADDRESSED &&
           round_down(regions[next].recorded, unit) <= rounded_end(&regions[next - 1], unit))
        next++;
    *start = round_down(regions[first].recorded, unit);
    *bytes = rounded_end(&regions[next - 1], unit) - *start;
    return next;
}

/* It comes before the context and the module, which take addresses of their own. */
static void reserve_addresses(void) {
    for (size_t at = 0, next; at < launch.region_count && launch.regions[at].kind == ADDRESSED; at = next) {
        uint64_t start, granted;
        size_t bytes;
        next = find_run(at, BLOCK, &start, &bytes);
        if (cuMemAddressReserve(&granted, bytes, 0, start, 0)) continue;
        if (granted != start) CHECK(cuMemAddressFree(granted, bytes));
        for (; granted == start && at < next; at++) launch.regions[at].here = launch.regions[at].recorded;
    }
}

static void create_memory(int device) {
    const Properties properties = {.type = PINNED, .location_type = ON_DEVICE, .device = device};
    for (size_t at = 0, next; at < launch.region_count && launch.regions[at].kind == ADDRESSED; at = next) {
        Region *region = &launch.regions[at];
        uint64_t start, handle;
        size_t bytes, granule;
        if (region->here) {
            CHECK(cuMemGetAllocationGranularity(&granule, &properties, 0));
            next = find_run(at, granule, &start, &bytes);
            CHECK(cuMemCreate(&handle, bytes, &properties, 0));
            CHECK(cuMemMap(start, bytes, 0, handle, 0));
            CHECK(cuMemSetAccess(start, bytes, &(Access){ON_DEVICE, device, READ_WRITE}, 1));
            CHECK(cuMemsetD8_v2(start, 0, bytes));
        } else {
            size_t lead = region->recorded % 256; /* It keeps its alignment. */
            CHECK(cuMemAlloc_v2(&start, lead + region->bytes));
            region->here = start + lead;
            printf("  the memory at %#llx has moved\n", (unsigned long long)region->recorded);
            next = at + 1;
        }
    }
}

static void *load_kernel(void) {
    size_t bytes;
    void *module, *function;
    CHECK(cuModuleLoadData(&module, read_file(launch.code, &bytes)));
    CHECK(cuModuleGetFunction(&function, module, launch.kernel));
    for (size_t at = 0; at < launch.function_attribute_count; at++) {
        FunctionAttribute attribute = launch.function_attributes[at];
        int now;
        /* What was compiled in cannot be set, even to the same value. If one matters, the launch is refused. */
        if (!cuFuncGetAttribute(&now, attribute.id, function) && now != attribute.value)
            cuFuncSetAttribute(function, attribute.id, attribute.value);
    }
    for (size_t at = 0; at < launch.region_count; at++) {
        Region *region = &launch.regions[at];
        if (region->kind != VARIABLE) continue;
        if (cuModuleGetGlobal_v2(&region->here, &bytes, module, region->symbol))
            CHECK(cuMemAlloc_v2(&region->here, bytes = region->bytes)); /* An edited module may lack it. */
        if (bytes != region->bytes) give_up("a variable has %zu bytes instead of %zu", bytes, region->bytes);
    }
    return function;
}

static uint64_t address(const Buffer *buffer) { return launch.regions[buffer->region].here + buffer->offset; }

static void write_buffer(const Buffer *buffer, const void *bytes) {
    CHECK(cuMemcpyHtoD_v2(address(buffer), bytes, buffer->bytes));
}

static void read_buffer(const Buffer *buffer, void *bytes) {
    CHECK(cuMemcpyDtoH_v2(bytes, address(buffer), buffer->bytes));
}

/* Returns the result of waiting for it. */
static int run_kernel(void *function) {
    Config config = {{1, 1, 1}, {1, 1, 1}, launch.shared_bytes, NULL, launch.launch_attributes,
                     launch.launch_attribute_count};
    for (size_t axis = 0; axis < launch.dimensions; axis++) {
        config.grid[axis] = launch.global[axis];
        config.block[axis] = launch.local[axis];
    }
    void **parameters = allocate(launch.argument_count * sizeof *parameters);
    for (size_t at = 0; at < launch.argument_count; at++) {
        parameters[at] = launch.arguments[at].value;
        patch_addresses(&launch, TO_HERE, 0, parameters[at], launch.arguments[at].bytes);
    }
    int launched = cuLaunchKernelEx(&config, function, parameters, NULL), finished = cuCtxSynchronize();
    if (!finished) check(launched, "cuLaunchKernelEx");
    free(parameters);
    return finished;
}

int main(int argc, char **argv) {
    bool relocate = argc == 2 && !strcmp(argv[1], "--relocate");
    if (argc > 1 && !relocate) give_up("usage: reproduce [--relocate]");
    enter_own_folder();
    load_driver();
    CHECK(cuInit(0));
    if (!relocate) reserve_addresses();
    int device;
    char name[256];
    void *context;
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDeviceGetName(name, sizeof name, device));
    printf("%s on %s\n", launch.title, name);
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    create_memory(device);
    void *function = load_kernel();
    restore_inputs(&launch);
    int result = run_kernel(function);
    if (result) {
        printf("The kernel faults: %s.\n", result_name(result));
        return mismatch(&launch);
    }
    return check_outputs(&launch);
}
