/* One queue, buffers and kernels, on OpenCL or, with -DCUDA, on CUDA. Both sides run the same kernels in the same shape. */
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { GROUP = 32, MOST_ARGS = 4 };

/* A kernel's argument. ADDRESS is a pointer that belongs to no buffer. */
typedef struct {
    enum { BUFFER, ADDRESS, SCALAR } kind;
    size_t size;
    union { uint64_t word; int integer; float single; double wide; } value;
} Arg;

#ifdef CUDA
int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuDevicePrimaryCtxRelease_v2(int), cuCtxSetCurrent(void *);
int cuModuleLoad(void **, const char *), cuModuleUnload(void *), cuModuleGetFunction(void **, void *, const char *);
int cuMemAlloc_v2(uint64_t *, size_t), cuMemFree_v2(uint64_t), cuMemsetD32Async(uint64_t, unsigned, size_t, void *);
int cuMemcpyDtoHAsync_v2(void *, uint64_t, size_t, void *), cuMemcpyHtoDAsync_v2(uint64_t, const void *, size_t, void *);
int cuMemcpyDtoDAsync_v2(uint64_t, uint64_t, size_t, void *), cuMemAllocHost_v2(void **, size_t);
int cuStreamCreate(void **, unsigned), cuStreamSynchronize(void *), cuStreamDestroy_v2(void *);
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);

#define CHECK(call) ({ int status = (call); if (status) fprintf(stderr, "%s gave %d\n", #call, status), exit(99); })

static void *context, *module, *stream;

static void join_device(void) { CHECK(cuCtxSetCurrent(context)); }

/* KERNELS names the image of tests/cuda/programs/kernels.cu. */
static void open_device(void) {
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    join_device();
    CHECK(cuModuleLoad(&module, getenv("KERNELS")));
    CHECK(cuStreamCreate(&stream, 1));
}

static void close_device(void) {
    CHECK(cuStreamDestroy_v2(stream));
    CHECK(cuModuleUnload(module));
    CHECK(cuDevicePrimaryCtxRelease_v2(0));
}

static void wait_for_queue(void) { CHECK(cuStreamSynchronize(stream)); }

static uint64_t allocate(size_t bytes) {
    uint64_t buffer;
    CHECK(cuMemAlloc_v2(&buffer, bytes));
    return buffer;
}

static void release(uint64_t buffer) { CHECK(cuMemFree_v2(buffer)); }

static void fill(uint64_t buffer, unsigned word, size_t bytes) { CHECK(cuMemsetD32Async(buffer, word, bytes / 4, stream)); }

static void copy(uint64_t from, uint64_t to, size_t bytes) { CHECK(cuMemcpyDtoDAsync_v2(to, from, bytes, stream)); }

static void upload(uint64_t buffer, size_t offset, const void *data, size_t bytes) {
    CHECK(cuMemcpyHtoDAsync_v2(buffer + offset, data, bytes, stream));
    wait_for_queue();
}

static void read_back(uint64_t buffer, void *data, size_t bytes) {
    CHECK(cuMemcpyDtoHAsync_v2(data, buffer, bytes, stream));
    wait_for_queue();
}

/* Memory that a transfer can use after its call has returned. */
static void *host_array(size_t bytes) {
    void *array;
    CHECK(cuMemAllocHost_v2(&array, bytes));
    return array;
}

static void start_upload(uint64_t buffer, void *data, size_t bytes) { CHECK(cuMemcpyHtoDAsync_v2(buffer, data, bytes, stream)); }

static void start_read_back(uint64_t buffer, void *data, size_t bytes) {
    CHECK(cuMemcpyDtoHAsync_v2(data, buffer, bytes, stream));
}

static void launch(const char *name, const char *symbol, unsigned groups, Arg *args, int count) {
    void *kernel, *values[MOST_ARGS];
    CHECK(cuModuleGetFunction(&kernel, module, symbol));
    for (int at = 0; at < count; at++) values[at] = &args[at].value;
    CHECK(cuLaunchKernel(kernel, groups, 1, 1, GROUP, 1, 1, 0, stream, values, NULL));
}

#else
#include "usm.h"

/* As in tests/cuda/programs/kernels.cu. */
static const char SOURCE[] =
    "#define FOR_EACH(i, count) for (int i = get_global_id(0); i < (count); i += get_global_size(0))\n"
    "kernel void ramp(global float *out, float start, int count) { FOR_EACH(i, count) out[i] = start + i; }\n"
    "kernel void add(global float *data, float amount, int count) { FOR_EACH(i, count) data[i] += amount; }\n"
    "kernel void scale(global const float *in, global float *out, float factor, int count) {\n"
    "    FOR_EACH(i, count) out[i] = in[i] * factor;\n"
    "}\n"
    "kernel void divide(global const float *top, global const float *bottom, global float *out, int count) {\n"
    "    FOR_EACH(i, count) out[i] = top[i] / bottom[i];\n"
    "}\n"
    "kernel void poke(global float *data, long index, float value) { FOR_EACH(i, 1) data[index] = value; }\n"
    "#ifdef cl_khr_fp64\n"
    "kernel void poke_double(global double *data, int index, double value) { FOR_EACH(i, 1) data[index] = value; }\n"
    "#endif\n"
    "kernel void beside(global float *out, global float *other, float value, int unused) { FOR_EACH(i, 1) *out = value; }\n";

static Cl cl;
static cl_program program;
/* TEST_USM names a kind of unified shared memory to use in place of buffers. */
static const char *usm;

static void join_device(void) {}

static void open_device(void) {
    cl = cl_open();
    usm = getenv("TEST_USM");
    program = cl_build(cl, SOURCE, "-cl-kernel-arg-info");
}

static void close_device(void) {
    CHECK(clReleaseProgram(program));
    cl_close(cl);
}

static void wait_for_queue(void) { CHECK(clFinish(cl.queue)); }

static uint64_t allocate(size_t bytes) { return usm ? (uint64_t)usm_allocate(cl, usm, bytes) : (uint64_t)cl_buffer(cl, bytes, NULL); }

static void release(uint64_t buffer) {
    if (usm) usm_free(cl, (void *)buffer);
    else CHECK(clReleaseMemObject((cl_mem)buffer));
}

static void fill(uint64_t buffer, unsigned word, size_t bytes) {
    if (usm) usm_fill(cl, (void *)buffer, &word, bytes);
    else CHECK(clEnqueueFillBuffer(cl.queue, (cl_mem)buffer, &word, 4, 0, bytes, 0, NULL, NULL));
}

static void copy(uint64_t from, uint64_t to, size_t bytes) {
    if (usm) usm_copy(cl, CL_FALSE, (void *)to, (void *)from, bytes);
    else CHECK(clEnqueueCopyBuffer(cl.queue, (cl_mem)from, (cl_mem)to, 0, 0, bytes, 0, NULL, NULL));
}

static void write_bytes(uint64_t buffer, cl_bool blocks, size_t offset, const void *data, size_t bytes) {
    if (usm) usm_copy(cl, blocks, (char *)buffer + offset, data, bytes);
    else CHECK(clEnqueueWriteBuffer(cl.queue, (cl_mem)buffer, blocks, offset, bytes, data, 0, NULL, NULL));
}

static void read_bytes(uint64_t buffer, cl_bool blocks, void *data, size_t bytes) {
    if (usm) usm_copy(cl, blocks, data, (void *)buffer, bytes);
    else CHECK(clEnqueueReadBuffer(cl.queue, (cl_mem)buffer, blocks, 0, bytes, data, 0, NULL, NULL));
}

static void upload(uint64_t buffer, size_t offset, const void *data, size_t bytes) { write_bytes(buffer, CL_TRUE, offset, data, bytes); }

static void read_back(uint64_t buffer, void *data, size_t bytes) { read_bytes(buffer, CL_TRUE, data, bytes); }

static void *host_array(size_t bytes) { return malloc(bytes); }

static void start_upload(uint64_t buffer, void *data, size_t bytes) { write_bytes(buffer, CL_FALSE, 0, data, bytes); }

static void start_read_back(uint64_t buffer, void *data, size_t bytes) { read_bytes(buffer, CL_FALSE, data, bytes); }

static void launch(const char *name, const char *symbol, unsigned groups, Arg *args, int count) {
    cl_kernel kernel = cl_kernel_of(program, name);
    for (int at = 0; at < count; at++) {
        if (usm && args[at].kind != SCALAR) usm_set_arg(cl, kernel, at, (void *)args[at].value.word);
        else if (args[at].kind == ADDRESS) CHECK(clSetKernelArgSVMPointer(kernel, at, (void *)args[at].value.word));
        else CHECK(clSetKernelArg(kernel, at, args[at].size, &args[at].value));
    }
    size_t local = GROUP, global = groups * GROUP;
    CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL));
    CHECK(clReleaseKernel(kernel));
}
#endif
