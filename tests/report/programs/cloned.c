/* Launches a kernel, and then a clone of it that has one argument changed. */
#include "cl.h"

int main(void) {
    Cl cl = cl_open();
    const char *source = "kernel void fill(global float *out, float value) { *out = value; }";
    cl_kernel kernel = cl_kernel_of(cl_build(cl, source, NULL), "fill");
    cl_mem out = cl_buffer(cl, sizeof(float), NULL);
    float first = 1.5f, second = 2.5f;
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, first);
    cl_kernel clone = MADE(clCloneKernel(kernel, &status));
    SET_ARG(clone, 1, second);
    cl_launch(cl, kernel, 1);
    cl_launch(cl, clone, 1);
    return clFinish(cl.queue);
}
