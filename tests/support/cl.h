/* Set-up that the OpenCL test programs share. Any failure in it ends the program with status 99. */
#pragma once
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) check_status((call), #call, __FILE__, __LINE__)
/* For a call that takes &status last: cl_event event = MADE(clCreateUserEvent(cl.context, &status)); */
#define MADE(call) ({ cl_int status; __typeof__(call) made = (call); check_status(status, #call, __FILE__, __LINE__); made; })
/* Sets an argument from a variable: a buffer or a scalar. */
#define SET_ARG(kernel, index, variable) CHECK(clSetKernelArg(kernel, index, sizeof(variable), &(variable)))

static inline void check_status(cl_int status, const char *call, const char *file, int line) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "%s:%d: %s gave %d\n", file, line, call, status);
    exit(99);
}

typedef struct {
    cl_platform_id platform;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
} Cl;

/* The first device of the first platform, with an in-order queue. Four calls. */
static inline Cl cl_open(void) {
    Cl cl;
    CHECK(clGetPlatformIDs(1, &cl.platform, NULL));
    CHECK(clGetDeviceIDs(cl.platform, CL_DEVICE_TYPE_ALL, 1, &cl.device, NULL));
    cl.context = MADE(clCreateContext(NULL, 1, &cl.device, NULL, NULL, &status));
    cl.queue = MADE(clCreateCommandQueue(cl.context, cl.device, 0, &status));
    return cl;
}

static inline void cl_close(Cl cl) {
    CHECK(clReleaseCommandQueue(cl.queue));
    CHECK(clReleaseContext(cl.context));
}

/* `options` may be NULL. Two calls. */
static inline cl_program cl_build(Cl cl, const char *source, const char *options) {
    cl_program program = MADE(clCreateProgramWithSource(cl.context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 1, &cl.device, options, NULL, NULL));
    return program;
}

static inline cl_kernel cl_kernel_of(cl_program program, const char *name) {
    return MADE(clCreateKernel(program, name, &status));
}

/* A read-write buffer, holding a copy of `data` unless that is NULL. */
static inline cl_mem cl_buffer(Cl cl, size_t bytes, const void *data) {
    cl_mem_flags flags = CL_MEM_READ_WRITE | (data ? CL_MEM_COPY_HOST_PTR : 0);
    return MADE(clCreateBuffer(cl.context, flags, bytes, (void *)data, &status));
}

/* One dimension, with the local size left to the driver. */
static inline void cl_launch(Cl cl, cl_kernel kernel, size_t items) {
    CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
}

/* Blocks until the bytes are there. */
static inline void cl_read(Cl cl, cl_mem buffer, size_t bytes, void *data) {
    CHECK(clEnqueueReadBuffer(cl.queue, buffer, CL_TRUE, 0, bytes, data, 0, NULL, NULL));
}
