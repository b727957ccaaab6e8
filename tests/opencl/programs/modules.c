/* Programs that are not built from a source. A module is read from module.spv, in the working directory. */
#include "expect.h"
#include <math.h>

enum { N = 64 };
static unsigned module[1024];

static size_t read_module(void) {
    return fread(module, 1, sizeof module, fopen("module.spv", "rb"));
}

static void run_widen(Cl cl, cl_program program) {
    float in[N], factor = 4;
    unsigned counts[N] = {0};
    double out[N] = {0};
    for (int i = 0; i < N; i++) in[i] = i == 5 ? -1 : i * i;
    cl_mem from = cl_buffer(cl, sizeof in, in), to = cl_buffer(cl, sizeof counts, counts);
    struct { int add; double *out; } job = {-1, clSVMAlloc(cl.context, CL_MEM_READ_WRITE, sizeof out, 0)};
    CHECK(clEnqueueSVMMemcpy(cl.queue, CL_TRUE, job.out, out, sizeof out, 0, NULL, NULL));
    cl_kernel kernel = cl_kernel_of(program, "widen");
    SET_ARG(kernel, 0, from);
    SET_ARG(kernel, 1, to);
    SET_ARG(kernel, 2, factor);
    SET_ARG(kernel, 3, job);
    cl_launch(cl, kernel, N);
    CHECK(clEnqueueSVMMemcpy(cl.queue, CL_TRUE, out, job.out, sizeof out, 0, NULL, NULL));
    REQUIRE(isnan(out[5]) && fabs(out[7] - 14) < 1e-4);
}

static void built(void) {
    Cl cl = cl_open();
    cl_program program = MADE(clCreateProgramWithIL(cl.context, module, read_module(), &status));
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    run_widen(cl, program);
}

/* As SYCL does. The driver has no module for a linked program. */
static void linked(void) {
    Cl cl = cl_open();
    cl_program part = MADE(clCreateProgramWithIL(cl.context, module, read_module(), &status));
    memset(module, 0, sizeof module);
    CHECK(clCompileProgram(part, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL));
    cl_program program = MADE(clLinkProgram(cl.context, 0, NULL, NULL, 1, &part, NULL, NULL, &status));
    CHECK(clReleaseProgram(part));
    run_widen(cl, program);
}

/* The last value comes too late for the build. */
static void specialized(void) {
    Cl cl = cl_open();
    cl_program program = MADE(clCreateProgramWithIL(cl.context, module, read_module(), &status));
    CHECK(clSetProgramSpecializationConstant(program, 1, 1, &(cl_uchar){1}));
    CHECK(clSetProgramSpecializationConstant(program, 2, 8, &(cl_ulong){5ul << 32 | 6}));
    CHECK(clSetProgramSpecializationConstant(program, 3, 4, &(cl_uint){7}));
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    CHECK(clSetProgramSpecializationConstant(program, 3, 4, &(cl_uint){8}));
    cl_kernel kernel = cl_kernel_of(program, "fill");
    cl_mem out = cl_buffer(cl, 24, (cl_ulong[3]){0});
    SET_ARG(kernel, 0, out);
    cl_launch(cl, kernel, 1);
    CHECK(clFinish(cl.queue));
}

static void malformed(void) {
    Cl cl = cl_open();
    cl_int status;
    for (size_t length = 0; length < 20; length += 4) {
        clCreateProgramWithIL(cl.context, "this is no module at all", length, &status);
        printf("%d\n", status);
    }
}

/* As tinygrad does. */
static void own_binary(void) {
    Cl cl = cl_open();
    const char *source = "typedef REAL real; kernel void halve(global real *data) { data[get_global_id(0)] /= 2; }";
    cl_program first = cl_build(cl, source, "-D REAL=float");
    size_t size;
    CHECK(clGetProgramInfo(first, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    const unsigned char *binary = malloc(size);
    CHECK(clGetProgramInfo(first, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    CHECK(clReleaseProgram(first));
    cl_program second = MADE(clCreateProgramWithBinary(cl.context, 1, &cl.device, &size, &binary, NULL, &status));
    CHECK(clBuildProgram(second, 0, NULL, NULL, NULL, NULL));
    cl_kernel kernel = cl_kernel_of(second, "halve");
    cl_mem buffer = cl_buffer(cl, 16, (float[]){2, 4, 6, 8});
    SET_ARG(kernel, 0, buffer);
    cl_launch(cl, kernel, 4);
    CHECK(clFinish(cl.queue));
}

int main(int argc, char **argv) {
    SITUATION(built);
    SITUATION(linked);
    SITUATION(specialized);
    SITUATION(malformed);
    SITUATION(own_binary);
    return argc;
}
