// The part of the CUDA driver's ABI that the tests use. Programs built with it run on the stand-in and on a real driver.
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int CUresult, CUdevice;
typedef unsigned long long CUdeviceptr, CUmemHandle;
typedef struct Context *CUcontext;
typedef struct Green *CUgreenCtx;
typedef struct Stream *CUstream;
typedef struct Event *CUevent;
typedef struct Module *CUmodule, *CUlibrary;
typedef struct Function *CUfunction, *CUkernel;
typedef struct Graph *CUgraph, *CUgraphExec;
typedef struct Node *CUgraphNode;
typedef struct Pool *CUmemoryPool;
typedef struct Array *CUarray;
typedef struct UserObject *CUuserObject;
typedef void (*CUhostFn)(void *);

#define RESULTS(X)                                                                                                     \
    X(INVALID_VALUE, 1) X(OUT_OF_MEMORY, 2) X(NOT_INITIALIZED, 3) X(INVALID_DEVICE, 101) X(INVALID_IMAGE, 200)         \
    X(INVALID_CONTEXT, 201) X(NO_BINARY_FOR_GPU, 209) X(INVALID_PTX, 218) X(FILE_NOT_FOUND, 301)                       \
    X(INVALID_HANDLE, 400) X(ILLEGAL_STATE, 401) X(NOT_FOUND, 500) X(NOT_READY, 600) X(ILLEGAL_ADDRESS, 700)           \
    X(HOST_MEMORY_ALREADY_REGISTERED, 712) X(NOT_PERMITTED, 800) X(NOT_SUPPORTED, 801)                                 \
    X(STREAM_CAPTURE_UNSUPPORTED, 900) X(STREAM_CAPTURE_INVALIDATED, 901) X(STREAM_CAPTURE_UNMATCHED, 903)             \
    X(STREAM_CAPTURE_ISOLATION, 905) X(STREAM_CAPTURE_IMPLICIT, 906) X(CAPTURED_EVENT, 907)                            \
    X(STREAM_CAPTURE_WRONG_THREAD, 908) X(GRAPH_EXEC_UPDATE_FAILURE, 910)
#define X(name, code) CUDA_ERROR_##name = code,
enum { CUDA_SUCCESS, RESULTS(X) };
#undef X

#define CU_STREAM_LEGACY ((CUstream)1)
#define CU_STREAM_PER_THREAD ((CUstream)2)
#define EXTRA_BUFFER ((void *)1)
#define EXTRA_SIZE ((void *)2)
enum { STREAM_NON_BLOCKING = 1, EVENT_NO_TIMING = 2, LOOKUP_PER_THREAD = 2 };
enum { CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED };
enum { MEMORY_HOST = 1, MEMORY_DEVICE, MEMORY_ARRAY, MEMORY_UNIFIED };
enum { NODE_KERNEL, NODE_MEMCPY, NODE_MEMSET, NODE_HOST, NODE_GRAPH, NODE_EMPTY, NODE_ALLOC = 10, NODE_FREE };
enum { NODE_CONDITIONAL = 13, CONDITION_IF = 0, CONDITION_HAS_DEFAULT = 1 };
enum { FORMAT_FLOAT = 0x20, ARRAY_FOR_SURFACES = 2, RESOURCE_ARRAY = 0, RESOURCE_LINEAR = 2 };
enum { FUNCTION_MAX_THREADS = 0, FUNCTION_MAX_DYNAMIC_SHARED = 8 };

typedef struct { unsigned x, y, z; } Dim3;
typedef struct { int id; char pad[4]; uint64_t value[8]; } LaunchAttribute;
typedef struct {
    Dim3 grid, block;
    unsigned shared;
    CUstream stream;
    LaunchAttribute *attributes;
    unsigned attribute_count;
} LaunchConfig;
typedef struct {
    CUfunction function;
    Dim3 grid, block;
    unsigned shared;
    void **params, **extra;
    CUkernel kernel;
    CUcontext context;
} KernelNodeParams;
typedef struct { CUdeviceptr to; size_t pitch; unsigned value, element_size; size_t width, height; } MemsetParams;
typedef struct { CUhostFn function; void *data; } HostParams;
typedef struct { size_t x, y; int type; void *host; CUdeviceptr device; void *array; size_t pitch; } Side2D;
typedef struct { Side2D from, to; size_t width, height; } Copy2D;
typedef struct {
    size_t x, y, z, level;
    int type;
    void *host;
    CUdeviceptr device;
    void *array, *reserved;
    size_t pitch, height;
} Side3D;
typedef struct { Side3D from, to; size_t width, height, depth; } Copy3D;
typedef struct { size_t width, height, depth; int format; unsigned channels, flags; } ArrayDescription;
// `memory` is an array or an address. Only the latter has the three fields behind it.
typedef struct { int type; uint64_t memory; int format; unsigned channels; size_t bytes; uint64_t zeros[14]; } Resource;
// All zeros ask for the nearest element, by coordinates that are not normalised.
typedef struct { unsigned zeros[26]; } Sampling;
typedef struct { uint64_t handle; int type; unsigned count; CUgraph *bodies; CUcontext context; } ConditionalParams;
typedef struct { int type, reserved[3]; ConditionalParams conditional; uint64_t zeros[26]; } NodeParams;
typedef struct { char bytes[64]; } IpcHandle;
typedef struct { int result; CUgraphNode node, from_node; } UpdateResult;
typedef struct { uint64_t flags; CUstream upload; CUgraphNode failed_node; int result; } InstantiateParams;
// In these three, a `type` of 1 means pinned memory or a device, and an `access` of 3 reading and writing.
typedef struct { int type, id; } Location;
typedef struct { int type, handle_types; Location location; uint64_t zeros[9]; } MemoryProperties;
typedef struct { Location location; int access; } AccessDescription;
typedef struct {
    MemoryProperties properties;
    const AccessDescription *access;
    size_t access_count, size;
    CUdeviceptr address;
} AllocationParams;
typedef struct { unsigned devices; size_t size; uint64_t handle_types, flags; } MulticastProperties;
typedef struct { int type; uint64_t opaque[31]; } DeviceResource;
typedef struct { uint64_t offset, size; unsigned flags, zeros[16]; } ExternalBuffer;
// An `order` of 1 is the stream's.
typedef struct { int order; Location from, to; unsigned flags; } CopyAttributes;
typedef struct __attribute__((aligned(64))) { uint64_t opaque[16]; } TensorMap;

#define FUNCTION(name, since, params) CUresult name params;
#define STREAMED(name, suffix, since, params) CUresult name params, name##suffix params;
#include "functions.def"
#undef FUNCTION
#undef STREAMED

#ifdef __cplusplus
}
#endif
