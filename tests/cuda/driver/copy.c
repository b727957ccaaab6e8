// Copies and fills.
#include "state.h"

static char *row(const Side3D *side, size_t y, size_t z) {
    if (side->type == MEMORY_ARRAY) {
        CUarray array = side->array;
        return (char *)(array->data + ((side->z + z) * array->height + side->y + y) * array->width) + side->x;
    }
    char *base = side->type == MEMORY_HOST ? side->host : (char *)side->device;
    return base + ((side->z + z) * side->height + side->y + y) * side->pitch + side->x;
}

void run_copy(const Copy3D *copy) {
    for (size_t z = 0; z < copy->depth; z++)
        for (size_t y = 0; y < copy->height; y++) memmove(row(&copy->to, y, z), row(&copy->from, y, z), copy->width);
}

void run_fill(const MemsetParams *fill) {
    for (size_t y = 0; y < fill->height; y++) {
        char *start = (char *)fill->to + y * fill->pitch;
        if (fill->element_size == 1) memset(start, fill->value, fill->width);
        else
            for (size_t x = 0; x < fill->width; x++)
                memcpy(start + x * fill->element_size, &fill->value, fill->element_size);
    }
}

// Only mappings of virtual memory join up with their neighbours.
static bool within_allocation(CUdeviceptr start, CUdeviceptr end) {
    Allocation *found = allocation_at(start);
    if (!found) return false;
    CUdeviceptr limit = found->start + found->size;
    return end <= limit || (found->kind == MAPPED && within_allocation(limit, end));
}

static CUresult check_side(const Copy3D *copy, const Side3D *side, bool *pageable) {
    if (side->type == MEMORY_ARRAY) return is(ARRAY, side->array) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    CUdeviceptr start = (CUdeviceptr)row(side, 0, 0);
    REQUIRE(start, INVALID_VALUE);
    if (side->type != MEMORY_DEVICE && !allocation_at(start)) *pageable = true;
    else
        REQUIRE(within_allocation(start, (CUdeviceptr)row(side, copy->height - 1, copy->depth - 1) + copy->width),
                INVALID_VALUE);
    return CUDA_SUCCESS;
}

// A copy from or to pageable memory waits even when it is called asynchronous.
static CUresult copy_3d(Copy3D copy, CUstream stream, bool wait) {
    IN_CONTEXT;
    TRY(find_stream(&stream));
    if (!copy.width || !copy.height || !copy.depth) return CUDA_SUCCESS;
    TRY(check_side(&copy, &copy.from, &wait));
    TRY(check_side(&copy, &copy.to, &wait));
    TRY(submit(stream, (Work){NODE_MEMCPY, .copy = copy}));
    return wait && !stream->capture ? wait_for_stream(stream) : CUDA_SUCCESS;
}

static Side3D deepen(Side2D side) {
    return (Side3D){side.x, side.y, .type = side.type, .host = side.host, .device = side.device,
                    .array = side.array, .pitch = side.pitch};
}

static CUresult copy_2d(const Copy2D *copy, CUstream stream, bool wait) {
    return copy_3d((Copy3D){deepen(copy->from), deepen(copy->to), copy->width, copy->height, 1}, stream, wait);
}

#define HOST(pointer)                                                                                                  \
    (Side3D) { .type = MEMORY_HOST, .host = (void *)pointer }
#define DEVICE(address)                                                                                                \
    (Side3D) { .type = MEMORY_DEVICE, .device = address }
#define EITHER(address)                                                                                                \
    (Side3D) { .type = MEMORY_UNIFIED, .device = address }

static CUresult line(Side3D to, Side3D from, size_t size, CUstream stream, bool wait) {
    return copy_3d((Copy3D){from, to, size, 1, 1}, stream, wait);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
    return line(EITHER(to), EITHER(from), size, 0, true);
}
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
    return line(DEVICE(to), HOST(from), size, 0, true);
}
CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
    return line(HOST(to), DEVICE(from), size, 0, true);
}
CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
    return cuMemcpyDtoDAsync_v2(to, from, size, 0);
}
CUresult cuMemcpy2D_v2(const Copy2D *copy) { return copy_2d(copy, 0, true); }
CUresult cuMemcpy2DAsync_v2(const Copy2D *copy, CUstream stream) { return copy_2d(copy, stream, false); }
CUresult cuMemcpy3DAsync_v2(const Copy3D *copy, CUstream stream) { return copy_3d(*copy, stream, false); }

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return line(EITHER(to), EITHER(from), size, stream, false);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    return line(DEVICE(to), HOST(from), size, stream, false);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    return line(HOST(to), DEVICE(from), size, stream, false);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return line(DEVICE(to), DEVICE(from), size, stream, false);
}

CUresult cuMemcpyBatchAsync_v2(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                               CopyAttributes *attributes, size_t *starts, size_t kinds, CUstream stream) {
    for (size_t at = 0; at < count; at++) TRY(cuMemcpyAsync(to[at], from[at], sizes[at], stream));
    return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, unsigned value, unsigned size, size_t count, CUstream stream) {
    IN_CONTEXT;
    TRY(find_stream(&stream));
    REQUIRE(to % size == 0 && (!count || within_allocation(to, to + size * count)), INVALID_VALUE);
    REQUIRE(!count || allocation_at(to)->kind != POOLED || may_access(stream->context, allocation_at(to)), INVALID_VALUE);
    return submit(stream, (Work){NODE_MEMSET, .fill = {to, 0, value, size, count, 1}});
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count) { return fill(to, value, 1, count, 0); }
CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count) { return fill(to, value, 4, count, 0); }
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream on) {
    return fill(to, value, 1, count, on);
}
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream on) {
    return fill(to, value, 2, count, on);
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream on) {
    return fill(to, value, 4, count, on);
}
