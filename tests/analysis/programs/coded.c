/* `coded TERM [OPTIONS]` launches one kernel that adds TERM to 64 ones, and reads the result.
 * TERM may use `header`, which is in term.h of the working directory, and `chance`, which differs in every run.
 * With PARTS set, the program is compiled and then linked. With RELOAD set, it is made anew from its binary.
 * FIRST is the input's first value, and with DRAIN defined the kernel clears that input. */
#include "cl.h"
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { COUNT = 64 };

int main(int argc, char **argv) {
    Cl cl = cl_open();
    char source[1000];
    snprintf(source, sizeof source,
             "%s\n"
             "kernel void add(global float *x, global float *y, ulong address) {\n"
             "    int chance = *(global int *)address;\n"
             "    y[get_global_id(0)] = x[get_global_id(0)] + %s;\n"
             "#ifdef DRAIN\n x[get_global_id(0)] = 0;\n#endif\n"
             "}\n",
             strstr(argv[1], "header") ? "#include \"term.h\"" : "", argv[1]);
    const char *text = source, *options = argc > 2 ? argv[2] : NULL;
    cl_program program;
    if (getenv("PARTS")) {
        cl_program part = clCreateProgramWithSource(cl.context, 1, &text, NULL, NULL);
        CHECK(clCompileProgram(part, 0, NULL, options, 0, NULL, NULL, NULL, NULL));
        program = clLinkProgram(cl.context, 0, NULL, NULL, 1, &part, NULL, NULL, NULL);
    } else {
        program = cl_build(cl, source, options);
    }
    if (getenv("RELOAD")) {
        size_t size;
        CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
        const unsigned char *binary = malloc(size);
        CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
        program = clCreateProgramWithBinary(cl.context, 1, &cl.device, &size, &binary, NULL, NULL);
        CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    }
    float ones[COUNT], zeros[COUNT] = {0};
    for (int at = 0; at < COUNT; at++) ones[at] = 1;
    if (getenv("FIRST")) ones[0] = strtof(getenv("FIRST"), NULL);
    cl_mem x = clCreateBuffer(cl.context, CL_MEM_COPY_HOST_PTR, sizeof ones, ones, NULL);
    cl_mem y = clCreateBuffer(cl.context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    /* PoCL's device is this process, so a kernel can read memory that is no argument. */
    int *chance = mmap((void *)0x10000000, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *chance = getpid();
    cl_kernel kernel = clCreateKernel(program, "add", NULL);
    CHECK(clSetKernelArg(kernel, 0, sizeof x, &x));
    CHECK(clSetKernelArg(kernel, 1, sizeof y, &y));
    CHECK(clSetKernelArg(kernel, 2, sizeof chance, &chance));
    CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, &(size_t){COUNT}, NULL, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(cl.queue, y, CL_TRUE, 0, sizeof zeros, zeros, 0, NULL, NULL));
}
