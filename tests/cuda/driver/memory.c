// Allocations of every kind. Device memory is host memory that is unmapped when freed, so that a kernel faults on it.
#include "state.h"
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096 };

static Allocation *allocations;
static size_t device_bytes_used;

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
static bool on_host(MemoryKind kind) { return kind == PINNED || kind == REGISTERED; }

static Allocation *overlapping(CUdeviceptr start, size_t size) {
    for (Allocation *at = allocations; at; at = at->next)
        if (at->kind != RESERVED && start < at->start + at->size && at->start < start + size) return at;
    return NULL;
}

Allocation *allocation_at(CUdeviceptr address) { return overlapping(address, 1); }

static CUresult track(MemoryKind kind, CUdeviceptr start, size_t size) {
    static unsigned long long last_id;
    Allocation *made = malloc(sizeof *made);
    *made = (Allocation){allocations, kind, start, size, primary_or_self(current_context()), ++last_id};
    allocations = made;
    if (!on_host(kind) && kind != RESERVED) device_bytes_used += size;
    return CUDA_SUCCESS;
}

void track_variable(void *address, size_t size) {
    if (!allocation_at((CUdeviceptr)address)) track(VARIABLE, (CUdeviceptr)address, size);
}

static void *map(CUdeviceptr address, size_t size, int protection, int flags) {
    return mmap((void *)address, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
}

// Takes the lowest free pages, so that addresses come back after a free as they do on a GPU.
static CUresult allocate(MemoryKind kind, CUdeviceptr *address, size_t size) {
    static CUdeviceptr arena;
    if (!arena) {
        arena = (CUdeviceptr)map(0, 4 * DEVICE_BYTES, PROT_NONE, 0) + GRANULARITY;
        map(arena - PAGE, PAGE, PROT_READ | PROT_WRITE, MAP_FIXED); // As on a GPU, a near miss goes unnoticed.
    }
    REQUIRE(address && size, INVALID_VALUE);
    REQUIRE(size <= DEVICE_BYTES - device_bytes_used, OUT_OF_MEMORY);
    CUdeviceptr start = arena;
    for (Allocation *taken; (taken = overlapping(start, size));) start = round_up(taken->start + taken->size, PAGE);
    map(*address = start, size, PROT_READ | PROT_WRITE, MAP_FIXED);
    return track(kind, start, size);
}

static CUresult release(CUdeviceptr start, unsigned kinds) {
    Allocation **link = &allocations;
    while (*link && !((*link)->start == start && kinds >> (*link)->kind & 1)) link = &(*link)->next;
    Allocation *gone = *link;
    REQUIRE(gone, INVALID_VALUE);
    *link = gone->next;
    if (gone->kind == RESERVED) munmap((void *)start, gone->size);
    else if (gone->kind != REGISTERED) map(start, gone->size, PROT_NONE, MAP_FIXED);
    if (!on_host(gone->kind) && gone->kind != RESERVED) device_bytes_used -= gone->size;
    free(gone);
    return CUDA_SUCCESS;
}

void free_memory_of(CUcontext context) {
    for (Allocation *at = allocations, *next; at; at = next) {
        next = at->next;
        if (at->context == context && at->kind < POOLED) release(at->start, 1 << at->kind);
    }
}

static CUresult allocate_now(MemoryKind kind, void *address, size_t size) {
    IN_CONTEXT;
    TRY(unsafe_during_capture());
    return allocate(kind, address, size);
}

// Like the real driver's, a free waits for the whole device, unless the memory is a pool's.
static CUresult release_now(CUdeviceptr start, unsigned kinds) {
    IN_CONTEXT;
    TRY(unsafe_during_capture());
    if (!start) return CUDA_SUCCESS;
    if (!allocation_at(start) || allocation_at(start)->kind != POOLED) TRY(wait_for_device());
    return release(start, kinds);
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
    IN_CONTEXT;
    *available = DEVICE_BYTES - device_bytes_used;
    *total = DEVICE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) { return allocate_now(PLAIN, address, size); }
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
    return allocate_now(MANAGED, address, size);
}
CUresult cuMemAllocHost_v2(void **pointer, size_t size) { return allocate_now(PINNED, pointer, size); }
CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags) { return allocate_now(PINNED, pointer, size); }
CUresult cuMemFree_v2(CUdeviceptr address) { return release_now(address, 1 << PLAIN | 1 << MANAGED | 1 << POOLED); }
CUresult cuMemFreeHost(void *pointer) { return release_now((CUdeviceptr)pointer, 1 << PINNED); }
CUresult cuMemHostUnregister(void *pointer) { return release_now((CUdeviceptr)pointer, 1 << REGISTERED); }

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height, unsigned element) {
    *pitch = round_up(width, 512);
    return allocate_now(PLAIN, address, *pitch * height);
}

CUresult cuMemHostRegister_v2(void *pointer, size_t size, unsigned flags) {
    IN_CONTEXT;
    TRY(unsafe_during_capture());
    REQUIRE(!overlapping((CUdeviceptr)pointer, size), HOST_MEMORY_ALREADY_REGISTERED);
    return track(REGISTERED, (CUdeviceptr)pointer, size);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *pointer, unsigned flags) {
    IN_CONTEXT;
    Allocation *found = allocation_at((CUdeviceptr)pointer);
    REQUIRE(found && on_host(found->kind), INVALID_VALUE);
    *address = (CUdeviceptr)pointer;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const MemoryProperties *properties) {
    LOCKED;
    REQUIRE(pool && properties && properties->type == 1, INVALID_VALUE);
    *pool = create(POOL, sizeof **pool);
    (*pool)->readers = 1 << properties->location.id;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
    static CUmemoryPool pools[DEVICES];
    if (!pools[device]) cuMemPoolCreate(&pools[device], &(MemoryProperties){.type = 1, .location = {1, device}});
    *pool = pools[device];
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    LOCKED;
    return destroy(POOL, pool);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream) {
    IN_CONTEXT;
    TRY(find_stream(&stream));
    TRY(allocate(POOLED, address, size));
    allocations->pool = pool;
    allocations->readers = 1 << stream->context->device;
    return submit(stream, (Work){NODE_ALLOC, .memory = {*address, size}});
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
    return cuMemAllocFromPoolAsync(address, size, NULL, stream);
}

static void release_pooled(void *start) {
    LOCKED;
    release((CUdeviceptr)start, 1 << PLAIN | 1 << POOLED);
}

// A graph keeps its memory, since it can be launched again.
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    IN_CONTEXT;
    TRY(find_stream(&stream));
    REQUIRE(allocation_at(address) && allocation_at(address)->start == address, INVALID_VALUE);
    if (stream->capture) return submit(stream, (Work){NODE_FREE, .memory = {address}});
    return submit(stream, (Work){NODE_HOST, .host = {release_pooled, (void *)address}});
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const MemoryProperties *properties, int option) {
    REQUIRE(granularity && properties && properties->type == 1, INVALID_VALUE);
    *granularity = GRANULARITY;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint, uint64_t flags) {
    LOCKED;
    REQUIRE(size && size % GRANULARITY == 0 && hint % GRANULARITY == 0, INVALID_VALUE);
    void *start = hint ? map(hint, size, PROT_NONE, MAP_FIXED_NOREPLACE) : MAP_FAILED;
    if (start == MAP_FAILED) start = map(0, size + GRANULARITY, PROT_NONE, 0);
    REQUIRE(start != MAP_FAILED, OUT_OF_MEMORY);
    return track(RESERVED, *address = round_up((size_t)start, GRANULARITY), size);
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
    LOCKED;
    return release(address, 1 << RESERVED);
}

CUresult cuMemCreate(CUmemHandle *handle, size_t size, const MemoryProperties *properties, uint64_t flags) {
    LOCKED;
    REQUIRE(size && size % GRANULARITY == 0, INVALID_VALUE);
    REQUIRE(size <= DEVICE_BYTES - device_bytes_used, OUT_OF_MEMORY);
    *handle = (CUmemHandle)create(PHYSICAL, sizeof(Kind));
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemHandle handle) {
    LOCKED;
    return destroy(is(MULTICAST, (void *)handle) ? MULTICAST : PHYSICAL, (void *)handle);
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemHandle handle, uint64_t flags) {
    LOCKED;
    Allocation *range = allocations;
    while (range &&
           !(range->kind == RESERVED && range->start <= address && address + size <= range->start + range->size))
        range = range->next;
    bool is_multicast = is(MULTICAST, (void *)handle);
    REQUIRE(range && (is_multicast || is(PHYSICAL, (void *)handle)) && !overlapping(address, size), INVALID_VALUE);
    TRY(track(MAPPED, address, size));
    allocations->is_multicast = is_multicast;
    return CUDA_SUCCESS;
}

// Any ordinary access to multicast memory faults.
CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const AccessDescription *access, size_t count) {
    LOCKED;
    REQUIRE(allocation_at(address) && allocation_at(address + size - 1), INVALID_VALUE);
    for (Allocation *part; size && (part = allocation_at(address)); address += part->size, size -= part->size) {
        part->readers = granted(part->readers, access, count);
        mprotect((void *)address, part->size, part->readers && !part->is_multicast ? PROT_READ | PROT_WRITE : PROT_NONE);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
    LOCKED;
    REQUIRE(allocation_at(address), INVALID_VALUE);
    for (Allocation *part; (part = overlapping(address, size));) TRY(release(part->start, 1 << MAPPED));
    return CUDA_SUCCESS;
}

// A handle stands for the whole allocation. It holds a copy from this moment, in a file that only children inherit.
CUresult cuIpcGetMemHandle(IpcHandle *handle, CUdeviceptr address) {
    IN_CONTEXT;
    Allocation *found = allocation_at(address);
    REQUIRE(found && found->kind == PLAIN, INVALID_VALUE);
    int file = memfd_create("ipc", 0);
    memcpy(handle, &file, sizeof file);
    return write(file, (void *)found->start, found->size) < 0 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, IpcHandle handle, unsigned flags) {
    int file;
    memcpy(&file, &handle, sizeof file);
    IN_CONTEXT;
    for (Allocation *open = allocations; open; open = open->next)
        if (open->opens && open->file == file) return open->opens++, *address = open->start, CUDA_SUCCESS;
    off_t size = lseek(file, 0, SEEK_END);
    TRY(allocate(PLAIN, address, size));
    allocations->file = file, allocations->opens = 1;
    return pread(file, (void *)*address, size, 0) == size ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    IN_CONTEXT;
    Allocation *open = allocation_at(address);
    REQUIRE(open && open->start == address && open->opens, INVALID_VALUE);
    return --open->opens ? CUDA_SUCCESS : release(address, 1 << PLAIN);
}

// There is no other API here, so any handle leads to fresh memory.
CUresult cuExternalMemoryGetMappedBuffer(CUdeviceptr *address, void *memory, const ExternalBuffer *buffer) {
    return allocate_now(PLAIN, address, buffer->size);
}

// Like the real driver's, a map starts with its address.
CUresult cuTensorMapEncodeTiled(TensorMap *map, int type, unsigned rank, void *address, const uint64_t *sizes,
                                const uint64_t *strides, const unsigned *box, const unsigned *steps, int a, int b, int c,
                                int d) {
    REQUIRE(rank >= 1 && rank <= 5, INVALID_VALUE);
    *map = (TensorMap){{(uint64_t)address, type}};
    memcpy(map->opaque + 2, sizes, rank * sizeof *sizes);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address) {
    IN_CONTEXT;
    Allocation *found = allocation_at(address);
    REQUIRE(found, NOT_FOUND);
    if (base) *base = found->start;
    if (size) *size = found->size;
    return CUDA_SUCCESS;
}

static CUresult pointer_attribute(void *value, int attribute, CUdeviceptr address, const Allocation *in) {
    uint64_t *wide = value;
    unsigned *narrow = value;
    bool is_accessible = in->size && current_context() && may_access(current_context(), in);
    switch (attribute) {
    case 1: *wide = (uint64_t)in->context; break;
    case 2: *narrow = !in->size ? 0 : on_host(in->kind) ? MEMORY_HOST : MEMORY_DEVICE; break;
    case 3: *wide = is_accessible ? address : 0; break;                            // for the device
    case 4: *wide = on_host(in->kind) || in->kind == MANAGED ? address : 0; break; // for the host
    case 7: *wide = in->id; break;
    case 8: *narrow = in->kind == MANAGED; break;
    case 9: *narrow = 0; break; // the device's ordinal
    case 11: *wide = in->start; break;
    case 12: *wide = in->size; break;
    case 13: *narrow = in->size != 0; break; // mapped
    case 16: *narrow = is_accessible ? 3 : 0; break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, int attribute, CUdeviceptr address) {
    LOCKED;
    REQUIRE(allocation_at(address), INVALID_VALUE);
    return pointer_attribute(value, attribute, address, allocation_at(address));
}

// This form answers with zeros for an unknown address.
// The one attribute that can be set makes copies wait, which they always do here.
CUresult cuPointerSetAttribute(const void *value, int attribute, CUdeviceptr address) { return CUDA_SUCCESS; }

CUresult cuPointerGetAttributes(unsigned count, int *attributes, void **values, CUdeviceptr address) {
    LOCKED;
    for (unsigned at = 0; at < count; at++)
        TRY(pointer_attribute(values[at], attributes[at], address, allocation_at(address) ?: &(Allocation){0}));
    return CUDA_SUCCESS;
}
