// Handles, the devices and their contexts.
#include "state.h"
#include <search.h>
#include <stdio.h>

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
CUresult sticky_error;

static bool initialized;
static void *handles;
static CUcontext primaries[DEVICES];
static int primary_references[DEVICES];
static __thread CUcontext stack[16];
static __thread int depth;

void unlock_at_return(int *unused) { pthread_mutex_unlock(&lock); }

static int by_address(const void *a, const void *b) { return (a > b) - (a < b); }

void *create(Kind kind, size_t size) {
    Kind *object = calloc(1, size);
    *object = kind;
    tsearch(object, &handles, by_address);
    return object;
}

bool is(Kind kind, const void *handle) { return tfind(handle, &handles, by_address) && *(const Kind *)handle == kind; }

CUresult destroy(Kind kind, void *handle) {
    REQUIRE(is(kind, handle), INVALID_HANDLE);
    *(Kind *)handle = DESTROYED;
    return CUDA_SUCCESS;
}

CUcontext current_context(void) { return depth ? stack[depth - 1] : NULL; }

CUresult context_state(void) {
    REQUIRE(initialized, NOT_INITIALIZED);
    REQUIRE(current_context() && current_context()->kind == CONTEXT, INVALID_CONTEXT);
    return sticky_error;
}

static CUresult device_state(CUdevice device) {
    REQUIRE(initialized, NOT_INITIALIZED);
    REQUIRE(device >= 0 && device < DEVICES, INVALID_DEVICE);
    return CUDA_SUCCESS;
}

// The real driver refuses a forked child. Its workers are gone here too.
static void after_fork(void) {
    initialized = false;
    pthread_mutex_init(&lock, NULL);
}

CUresult cuInit(unsigned flags) {
    LOCKED;
    REQUIRE(flags == 0, INVALID_VALUE);
    static bool ever;
    REQUIRE(initialized || !ever, NOT_INITIALIZED);
    if (!ever) pthread_atfork(NULL, NULL, after_fork);
    initialized = ever = true;
    return CUDA_SUCCESS;
}

#define ANSWER(place, value)                                                                                           \
    REQUIRE(place, INVALID_VALUE);                                                                                     \
    *place = value;                                                                                                    \
    return CUDA_SUCCESS

CUresult cuDriverGetVersion(int *version) { ANSWER(version, 13000); }

CUresult cuGetErrorName(CUresult result, const char **name) {
#define X(text, code) result == code ? "CUDA_ERROR_" #text:
    *name = RESULTS(X) result == 0 ? "CUDA_SUCCESS" : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult result, const char **text) { return cuGetErrorName(result, text); }
CUresult cuDeviceGetCount(int *count) {
    TRY(device_state(0));
    ANSWER(count, DEVICES);
}
CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    TRY(device_state(ordinal));
    ANSWER(device, ordinal);
}
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    TRY(device_state(device));
    ANSWER(bytes, DEVICE_BYTES);
}

CUresult cuDeviceGetUuid_v2(char *uuid, CUdevice device) {
    TRY(device_state(device));
    memset(uuid, 1 + device, 16);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    TRY(device_state(device));
    snprintf(name, size, "Stand-in GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
    static const int values[148] = {
        [1] = MAX_BLOCK, // threads in a block
        [2] = 1024,
        [3] = 1024,
        [4] = 64, // a block's sides
        [5] = 0x7fffffff,
        [6] = 65535,
        [7] = 65535, // a grid's sides
        [8] = DEFAULT_SHARED,
        [97] = MAX_SHARED, // shared memory of a block, and with opting in
        [10] = 32,         // warp size
        [12] = 65536,      // registers of a block
        [16] = 4,
        [39] = 2048, // multiprocessors, and the threads of each
        [19] = 1,
        [41] = 1,
        [83] = 1, // host mapping, unified addresses, managed memory
        [75] = 9,
        [76] = 0, // compute capability
        [95] = 1,
        [102] = 1,
        [115] = 1, // cooperative launches, virtual memory, pools
        [88] = 1,
        [132] = 1, // pageable memory, multicast
    };
    TRY(device_state(device));
    REQUIRE(attribute > 0 && attribute < 148, INVALID_VALUE);
    ANSWER(value, values[attribute]);
}

static CUcontext new_context(void) { return create(CONTEXT, sizeof(struct Context)); }

static void start(CUcontext context, CUdevice device) {
    static unsigned long long last_id;
    *context = (struct Context){CONTEXT, ++last_id, device};
}

static CUresult end(CUcontext context) {
    REQUIRE(is(CONTEXT, context), INVALID_CONTEXT);
    wait_for_device();
    free_memory_of(context);
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->context == context) stream->kind = DESTROYED;
    return destroy(CONTEXT, context);
}

// The primary context keeps its handle when it is made anew.
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    LOCKED;
    TRY(device_state(device));
    CUcontext primary = primaries[device] = primaries[device] ?: new_context();
    if (primary->kind != CONTEXT || !primary->id) start(primary, device);
    primary_references[device]++;
    ANSWER(context, primary);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    LOCKED;
    TRY(device_state(device));
    REQUIRE(primary_references[device] > 0, INVALID_CONTEXT);
    if (--primary_references[device] == 0) end(primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    LOCKED;
    TRY(device_state(device));
    end(primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    LOCKED;
    REQUIRE(device >= 0 && device < DEVICES, INVALID_DEVICE);
    *flags = 0;
    ANSWER(active, is(CONTEXT, primaries[device]));
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) { return device_state(device); }

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    LOCKED;
    TRY(device_state(device));
    start(stack[depth++] = new_context(), device);
    ANSWER(context, current_context());
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    LOCKED;
    TRY(end(context));
    if (context == current_context()) depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    LOCKED;
    REQUIRE(is(CONTEXT, context), INVALID_CONTEXT);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    REQUIRE(depth, INVALID_CONTEXT);
    if (context) *context = current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    TRY(device_state(0));
    if (depth) depth--;
    return context ? cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    TRY(device_state(0));
    ANSWER(context, current_context());
}

CUresult cuCtxGetDevice(CUdevice *device) {
    TRY(device_state(0));
    REQUIRE(current_context(), INVALID_CONTEXT);
    ANSWER(device, current_context()->device);
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    LOCKED;
    if (!context) context = current_context();
    REQUIRE(is(CONTEXT, context), INVALID_CONTEXT);
    ANSWER(id, context->id);
}
