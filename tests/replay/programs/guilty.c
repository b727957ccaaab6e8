/* Makes a NaN in one launch, in the way that its argument names, and releases its program at once. */
#include "cl.h"
#include <string.h>

enum { COUNT = 64, BYTES = 4 * COUNT };

static const char SOURCE[] =
    "typedef struct { int id; float mass; } Body;\n"
    "kernel void root(global const float *in, global float *out) { int i = get_global_id(0); out[i] = sqrt(in[i] - SHIFT); }\n"
    "kernel void weigh(global const float *in, global Body *out) {\n"
    "    int i = get_global_id(0);\n"
    "    out[i].id = -1, out[i].mass = sqrt(in[i] - SHIFT);\n"
    "}\n"
    /* From what it leaves in `at`, it would write far outside its buffer. */
    "kernel void hop(global long *at, global float *out) { int i = get_global_id(0); out[at[i] + i] = NAN, at[i] = 1L << 44; }\n";

static cl_program from_binary(Cl cl, cl_program built) {
    size_t size;
    CHECK(clGetProgramInfo(built, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    const unsigned char *binary = malloc(size);
    CHECK(clGetProgramInfo(built, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    cl_program program = clCreateProgramWithBinary(cl.context, 1, &cl.device, &size, &binary, NULL, NULL);
    CHECK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    return program;
}

/* Transfers 2 to 4, after the buffer's first content. */
static void upload_in_each_way(Cl cl, cl_mem in, float *values) {
    size_t origin[3] = {0}, from[3] = {4, 1, 0}, region[3] = {8, 2, 1};
    CHECK(clEnqueueWriteBufferRect(cl.queue, in, CL_TRUE, origin, from, region, 0, 0, 32, 0, values, 0, NULL, NULL));
    float *mapped = clEnqueueMapBuffer(cl.queue, in, CL_TRUE, CL_MAP_WRITE, 32, 8, 0, NULL, NULL, NULL);
    mapped[0] = -7, mapped[1] = 70;
    CHECK(clEnqueueUnmapMemObject(cl.queue, in, mapped, 0, NULL, NULL));
    cl_event filled = clCreateUserEvent(cl.context, NULL);
    CHECK(clEnqueueWriteBuffer(cl.queue, in, CL_FALSE, 0, 4, values, 1, &filled, NULL));
    values[0] = 99;
    CHECK(clSetUserEventStatus(filled, CL_COMPLETE));
}

int main(int argc, char **argv) {
    const char *way = argv[argc - 1];
    Cl cl = cl_open();
    cl_program program = cl_build(cl, SOURCE, "-DSHIFT=2 -cl-kernel-arg-info");
    if (!strcmp(way, "binary")) program = from_binary(cl, program);
    int hops = !strcmp(way, "hop");
    float values[2 * COUNT] = {0};
    for (int i = 0; i < COUNT && !hops; i++) values[i] = i;
    cl_mem in = clCreateBuffer(cl.context, CL_MEM_COPY_HOST_PTR, hops ? 2 * BYTES : BYTES, values, NULL);
    /* More than the reserve has for a launch. */
    cl_mem out = cl_buffer(cl, strcmp(way, "large") ? 2 * BYTES : 200 << 20, NULL);
    CHECK(clEnqueueFillBuffer(cl.queue, out, &(int){0}, 4, 0, 2 * BYTES, 0, NULL, NULL));
    if (!strcmp(way, "uploads")) upload_in_each_way(cl, in, values);
    cl_kernel kernel = cl_kernel_of(program, hops || !strcmp(way, "weigh") ? way : "root");
    CHECK(clSetKernelArg(kernel, 0, sizeof in, &in));
    CHECK(clSetKernelArg(kernel, 1, sizeof out, &out));
    CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, &(size_t){COUNT}, NULL, 0, NULL, NULL));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseProgram(program));
    CHECK(clFinish(cl.queue));
}
