// What the stand-in's files share. One lock guards everything, and is dropped only to wait or to run work.
#pragma once
#define _GNU_SOURCE
#include "kernels.h"
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(hidden)

#define DEVICE_BYTES (8ull << 30)
enum { DEVICES = 2, MAX_PEERS = 4, GRANULARITY = 2 << 20 };
enum { MAX_BLOCK = 1024, DEFAULT_SHARED = 48 << 10, MAX_SHARED = 227 << 10, MAX_EDGES = 32 };

extern pthread_mutex_t lock;
extern pthread_cond_t changed;
// Once a kernel has faulted, what every call that needs a context returns.
extern CUresult sticky_error;
// Set during a _ptsz or _ptds call.
extern __thread bool per_thread_default;

void unlock_at_return(int *unused);
#define TRY(call) do { CUresult tried = (call); if (tried) return tried; } while (0)
#define REQUIRE(condition, error) do { if (!(condition)) return CUDA_ERROR_##error; } while (0)
#define LOCKED __attribute__((cleanup(unlock_at_return))) int held = pthread_mutex_lock(&lock)
#define IN_CONTEXT LOCKED; TRY(context_state())

// Objects are never freed, so that a stale handle is refused and work in flight stays valid.
typedef enum {
    DESTROYED, CONTEXT, GREEN, STREAM, EVENT, MODULE, FUNCTION, KERNEL, GRAPH, EXEC, NODE, POOL, PHYSICAL, MULTICAST,
    ARRAY
} Kind;
void *create(Kind kind, size_t size);
bool is(Kind kind, const void *handle);
CUresult destroy(Kind kind, void *handle);

struct Context {
    Kind kind;
    unsigned long long id;
    CUdevice device;
    CUstream legacy;
    // Those whose memory it may read.
    CUcontext peers[MAX_PEERS];
    // Set for a green one.
    CUgreenCtx green;
    CUcontext primary;
};
struct Green { Kind kind; CUcontext context; };
CUcontext primary_or_self(CUcontext context);
CUcontext current_context(void);
CUresult context_state(void);

typedef enum { PLAIN, MANAGED, PINNED, REGISTERED, POOLED, MAPPED, RESERVED, VARIABLE } MemoryKind;
typedef struct Allocation {
    struct Allocation *next;
    MemoryKind kind;
    CUdeviceptr start;
    size_t size;
    CUcontext context;
    unsigned long long id;
    // A bit for each device that may read it, unless its pool decides that.
    unsigned readers;
    CUmemoryPool pool;
    bool is_multicast;
    // For another process's memory: its file, and how often it is open.
    int file, opens;
} Allocation;
struct Array { Kind kind; float *data; size_t width, height; };
struct Pool { Kind kind; unsigned readers; };
bool may_access(CUcontext context, const Allocation *memory);
unsigned granted(unsigned readers, const AccessDescription *access, size_t count);
CUresult check_probe(const KernelNodeParams *params);
Allocation *allocation_at(CUdeviceptr address);
void free_memory_of(CUcontext context);
void track_variable(void *address, size_t size);

struct Function {
    Kind kind;
    const HostKernel *code;
    CUmodule module;
    // For a CUkernel, its function.
    CUfunction function;
    int max_dynamic_shared;
    // Null for a library's, which runs in any.
    CUcontext context;
};
// The end of the parameter, or 0 if there is none with this index.
size_t param_place(const HostKernel *code, size_t index, size_t *offset);

// One piece of work in a stream or a graph. Nothing that it points to changes.
enum { WORK_STAMP = 100, WORK_WAIT_VALUE };
typedef struct {
    int type;
    union {
        KernelNodeParams kernel;
        Copy3D copy;
        MemsetParams fill;
        HostParams host;
        CUgraph child;
        struct { CUgraph bodies[2]; bool holds; } condition;
        struct { CUdeviceptr address; size_t size; } memory;
        double *stamp;
        struct { volatile unsigned *address; unsigned value; } wait;
    };
} Work;
// Checks a launch and copies its arguments into one block, which `work->kernel.params` owns.
CUresult kernel_work(Work *work, const KernelNodeParams *params);
CUresult run_kernel(const KernelNodeParams *params);
void run_copy(const Copy3D *copy);
void run_fill(const MemsetParams *fill);

typedef struct { CUgraphNode nodes[MAX_EDGES]; size_t count; } Nodes;
struct Node { Kind kind; Work work; Nodes after; CUgraphNode next, original; bool disabled, submitted; };
struct Graph { Kind kind; CUgraphNode first, last; CUuserObject owned; };
CUgraphNode add_node(CUgraph graph, Work work, const CUgraphNode *after, size_t count);

typedef struct Capture { CUgraph graph; CUstream origin; pthread_t thread; int mode; bool broken; } Capture;
struct Stream {
    Kind kind;
    CUstream next;
    CUcontext context;
    unsigned flags;
    unsigned long long id, submitted, finished;
    struct Queued *first, *last;
    bool has_worker;
    Capture *capture;
    // The nodes that the next captured one comes after.
    Nodes frontier;
};
extern CUstream streams;
CUresult find_stream(CUstream *stream);
// Queues the work, or adds it to the stream's capture.
CUresult submit(CUstream stream, Work work);
CUresult wait_for_stream(CUstream stream);
CUresult wait_for_device(void);

// Enters a failure in the driver's log, and returns the result.
CUresult logged(CUresult result, const char *function, const char *message);

// Each of these breaks the captures that forbid what is being done, and then fails.
CUresult unsafe_during_capture(void);
CUresult never_during_capture(CUstream stream_or_all);
CUresult implicit_during_capture(CUstream stream);

#pragma GCC visibility pop
