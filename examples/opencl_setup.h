/* The OpenCL set-up that the examples share: the first device, one queue and one program. */
#pragma once
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_int status;

static void check(cl_int result, const char *what) {
    if (result == CL_SUCCESS) return;
    fprintf(stderr, "%s failed with %d\n", what, result);
    /* PoCL can crash if the process exits while it is compiling a kernel that was enqueued earlier. */
    if (queue) clFinish(queue);
    exit(1);
}

static void set_up(const char *source) {
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL), "finding an OpenCL platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "finding an OpenCL device");
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "clCreateContext");
    queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "clCreateCommandQueue");
    program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status, "clCreateProgramWithSource");
    check(clBuildProgram(program, 1, &device, NULL, NULL, NULL), "clBuildProgram");
}

static void tear_down(void) {
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

static cl_kernel new_kernel(const char *name) {
    cl_kernel kernel = clCreateKernel(program, name, &status);
    check(status, name);
    return kernel;
}

/* It holds a copy of `data`, unless that is NULL. */
static cl_mem new_buffer(size_t bytes, void *data) {
    cl_mem buffer = clCreateBuffer(context, data ? CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE, bytes, data, &status);
    check(status, "clCreateBuffer");
    return buffer;
}

#define SET_ARG(kernel, index, variable) check(clSetKernelArg(kernel, index, sizeof(variable), &(variable)), #variable)

/* Over two dimensions. `local` may be NULL. */
static void launch(cl_kernel kernel, const size_t *global, const size_t *local) {
    check(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global, local, 0, NULL, NULL), "clEnqueueNDRangeKernel");
}

static void read_back(cl_mem buffer, size_t bytes, void *data) {
    check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, data, 0, NULL, NULL), "clEnqueueReadBuffer");
}
