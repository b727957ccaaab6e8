/* Launches a healthy kernel, and calls the extension function that its argument names. */
#include "cl.h"

int main(int argc, char **argv) {
    Cl cl = cl_open();
    cl_kernel kernel = cl_kernel_of(cl_build(cl, "kernel void one(global float *out) { *out = 1; }", NULL), "one");
    cl_mem out = cl_buffer(cl, 4, &(float){0});
    SET_ARG(kernel, 0, out);
    cl_launch(cl, kernel, 1);
    CHECK(clFinish(cl.queue));
    long (*function)(long, long, long, long, long, long, long, long) =
        clGetExtensionFunctionAddressForPlatform(cl.platform, argv[1]);
    printf("%ld\n", function(1, 2, 3, 4, 5, 6, 7, 8));
}
