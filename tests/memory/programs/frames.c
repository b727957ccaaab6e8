/* Works on 100 frames with a buffer for each. Given `leak`, it never releases them, and given `parts` a sub-buffer of each.
 * At the end it asks for too much, if given `fail` or `svm`, and waits, if given `wait`. Comments mark lines for the tests. */
#include "cl.h"
#include <unistd.h>

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    Cl cl = cl_open();
    cl_kernel kernel = cl_kernel_of(cl_build(cl, "kernel void mark(global int *x) { x[0] = 1; }", NULL), "mark");
    cl_mem table = MADE(clCreateBuffer(cl.context, CL_MEM_READ_WRITE, 3 << 20, NULL, &status)); // table
    cl_buffer_region half = {0, 1 << 20};
    cl_mem part = MADE(clCreateSubBuffer(table, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, &status));
    for (int frame = 0; frame < 100; frame++) {
        cl_mem pixels = MADE(clCreateBuffer(cl.context, CL_MEM_READ_WRITE, 4096, NULL, &status)); // frame
        SET_ARG(kernel, 0, pixels);
        cl_launch(cl, kernel, 1);
        CHECK(clFinish(cl.queue));
        if (strstr(mode, "parts")) MADE(clCreateSubBuffer(pixels, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 4}, &status));
        if (!strstr(mode, "leak")) CHECK(clReleaseMemObject(pixels));
    }
    if (strstr(mode, "fail")) return !clCreateBuffer(cl.context, CL_MEM_READ_WRITE, 1ull << 50, NULL, NULL); // too much
    if (strstr(mode, "svm")) return !clSVMAlloc(cl.context, CL_MEM_READ_WRITE, 1ull << 50, 0); // shared
    if (strstr(mode, "wait")) puts("waiting"), fflush(stdout), pause();
    CHECK(clReleaseMemObject(part));
    CHECK(clReleaseMemObject(table));
}
