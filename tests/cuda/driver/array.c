// Arrays, and the texture and surface objects on them or on linear memory. All hold floats.
#include "state.h"

enum { MAX_OBJECTS = 64 };
static Resource objects[MAX_OBJECTS];
static uint64_t object_count;

CUresult cuArray3DCreate_v2(CUarray *array, const ArrayDescription *description) {
    IN_CONTEXT;
    REQUIRE(description->format == FORMAT_FLOAT && description->channels == 1, INVALID_VALUE);
    size_t width = description->width, height = description->height ?: 1, depth = description->depth ?: 1;
    *array = create(ARRAY, sizeof **array);
    **array = (struct Array){ARRAY, calloc(width * height * depth, sizeof(float)), width, height};
    return CUDA_SUCCESS;
}

CUresult cuArrayDestroy(CUarray array) {
    IN_CONTEXT;
    TRY(wait_for_device());
    return destroy(ARRAY, array);
}

// As a real driver's, the handles count from 1.
CUresult cuSurfObjectCreate(uint64_t *object, const Resource *resource) {
    IN_CONTEXT;
    REQUIRE(object_count + 1 < MAX_OBJECTS, OUT_OF_MEMORY);
    objects[*object = ++object_count] = *resource;
    return CUDA_SUCCESS;
}

CUresult cuTexObjectCreate(uint64_t *object, const Resource *resource, const Sampling *sampling, const void *view) {
    return cuSurfObjectCreate(object, resource);
}

CUresult cuTexObjectDestroy(uint64_t object) { return CUDA_SUCCESS; }

float *texel(uint64_t object, size_t x, size_t y) {
    if (objects[object].type == RESOURCE_LINEAR) return (float *)objects[object].memory + x;
    CUarray array = (CUarray)objects[object].memory;
    return array->data + y * array->width + x;
}
