/* The little that the stress programs need from a GPU, on OpenCL or, with -DCUDA, on CUDA.
 * A lane is a queue with a buffer of zeros. Each launch adds 1 to its first `active` floats. */
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef CUDA
int cuInit(unsigned), cuDriverGetVersion(int *), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuModuleLoadData(void **, const void *), cuModuleGetFunction(void **, void *, const char *);
int cuMemAlloc_v2(uint64_t *, size_t), cuMemsetD32Async(uint64_t, unsigned, size_t, void *);
int cuMemcpyDtoHAsync_v2(void *, uint64_t, size_t, void *), cuMemcpyHtoDAsync_v2(uint64_t, const void *, size_t, void *);
int cuStreamCreate(void **, unsigned), cuStreamSynchronize(void *), cuLaunchHostFunc(void *, void (*)(void *), void *);
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);

#define CHECK(call) ({ int status = (call); if (status) fprintf(stderr, "%s gave %d\n", #call, status), exit(99); })

/* add(float *data, float amount, int count), for one block of 32 threads. */
static const char PTX[] = ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".visible .entry _Z3addPffi(.param .u64 data, .param .f32 amount, .param .u32 count) {\n"
    "    .reg .u32 %at, %count; .reg .u64 %data, %place; .reg .f32 %amount, %value; .reg .pred %done;\n"
    "    ld.param.u64 %data, [data]; ld.param.f32 %amount, [amount]; ld.param.u32 %count, [count];\n"
    "    mov.u32 %at, %tid.x;\n"
    "next:\n"
    "    setp.ge.u32 %done, %at, %count; @%done ret;\n"
    "    mad.wide.u32 %place, %at, 4, %data;\n"
    "    ld.f32 %value, [%place]; add.f32 %value, %value, %amount; st.f32 [%place], %value;\n"
    "    add.u32 %at, %at, 32; bra next;\n"
    "}\n";

static void *context, *kernel;
typedef struct { void *stream; uint64_t memory; int active; } Lane;

static inline void gpu_query(void) {
    CHECK(cuDriverGetVersion(&(int){0}));
}

/* Unlike the repeats of a query, each of these calls takes room in the journal. */
static inline void gpu_nudge(void) {
    CHECK(cuInit(0));
}

static inline void gpu_open(void) {
    void *module;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, PTX));
    CHECK(cuModuleGetFunction(&kernel, module, "_Z3addPffi"));
}

static inline Lane lane_open(size_t floats, int active) {
    Lane lane = {.active = active};
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuStreamCreate(&lane.stream, 1));
    CHECK(cuMemAlloc_v2(&lane.memory, 4 * floats));
    CHECK(cuMemsetD32Async(lane.memory, 0, active, lane.stream));
    return lane;
}

static inline void lane_launch(Lane *lane) {
    void *args[] = {&lane->memory, &(float){1}, &lane->active};
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, lane->stream, args, NULL));
}

static inline void lane_write(Lane *lane, size_t index, float value) {
    CHECK(cuMemcpyHtoDAsync_v2(lane->memory + 4 * index, &value, 4, lane->stream));
    CHECK(cuStreamSynchronize(lane->stream));
}

/* Waits, and returns the first float. */
static inline float lane_read(Lane *lane) {
    float first;
    CHECK(cuMemcpyDtoHAsync_v2(&first, lane->memory, 4, lane->stream));
    CHECK(cuStreamSynchronize(lane->stream));
    return first;
}

/* Has the driver call `callback` once the lane's work so far is done. */
static inline void lane_then(Lane *lane, void (*callback)(void *)) {
    CHECK(cuLaunchHostFunc(lane->stream, callback, NULL));
}

#else
#include "cl.h"

static Cl shared;
static cl_program program;
typedef struct { Cl cl; cl_kernel kernel; cl_mem memory; int active; } Lane;

static inline void gpu_query(void) {
    CHECK(clGetPlatformIDs(0, NULL, &(cl_uint){0}));
}

/* `gpu_query` takes room here already. */
static inline void gpu_nudge(void) {}

static inline void gpu_open(void) {
    shared = cl_open();
    program = cl_build(shared, "kernel void add(global float *data) { data[get_global_id(0)] += 1; }", NULL);
}

static inline Lane lane_open(size_t floats, int active) {
    Lane lane = {shared, cl_kernel_of(program, "add"), cl_buffer(shared, 4 * floats, NULL), active};
    lane.cl.queue = MADE(clCreateCommandQueue(shared.context, shared.device, 0, &status));
    CHECK(clEnqueueFillBuffer(lane.cl.queue, lane.memory, &(float){0}, 4, 0, 4 * active, 0, NULL, NULL));
    SET_ARG(lane.kernel, 0, lane.memory);
    return lane;
}

static inline void lane_launch(Lane *lane) {
    cl_launch(lane->cl, lane->kernel, lane->active);
}

static inline void lane_write(Lane *lane, size_t index, float value) {
    CHECK(clEnqueueWriteBuffer(lane->cl.queue, lane->memory, CL_TRUE, 4 * index, 4, &value, 0, NULL, NULL));
}

static inline float lane_read(Lane *lane) {
    float first;
    cl_read(lane->cl, lane->memory, 4, &first);
    return first;
}

static void CL_CALLBACK on_event(cl_event event, cl_int status, void *callback) {
    ((void (*)(void *))callback)(NULL);
}

static inline void lane_then(Lane *lane, void (*callback)(void *)) {
    cl_event marker;
    CHECK(clEnqueueMarkerWithWaitList(lane->cl.queue, 0, NULL, &marker));
    CHECK(clSetEventCallback(marker, CL_COMPLETE, on_event, callback));
    CHECK(clFlush(lane->cl.queue));
}
#endif
