/* A correct program with one launch and one failing call. With an argument, it also writes past an array. */
#include "cl.h"

int work(int overflows) {
    Cl cl = cl_open();
    float *data = malloc(4 * sizeof *data);
    for (int at = 0; at < 4 + overflows; at++) data[at] = at;
    cl_program program = cl_build(cl, "kernel void twice(global float *data) { data[get_global_id(0)] *= 2; }", NULL);
    cl_kernel kernel = cl_kernel_of(program, "twice");
    cl_mem buffer = cl_buffer(cl, 16, data);
    SET_ARG(kernel, 0, buffer);
    cl_launch(cl, kernel, 4);
    CHECK(clFinish(cl.queue));
    cl_read(cl, buffer, 16, data);
    printf("%g %d\n", data[3], clFlush(NULL));
    fflush(stdout);
    free(data);
    CHECK(clReleaseMemObject(buffer) | clReleaseKernel(kernel) | clReleaseProgram(program));
    cl_close(cl);
    return 0;
}

int main(int count, char **words) { return work(count > 1); }
