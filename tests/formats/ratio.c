/* The fixture's OpenCL program. Launch 1 writes 0..7, and launch 2 divides each by itself, so that element 0 is NaN. Then
 * one call fails, and the second buffer is never released. */
#include "cl.h"
#include <gputap.h>

static const char *SOURCE =
    "kernel void ramp(global float *out) { out[get_global_id(0)] = get_global_id(0); }\n"
    "kernel void ratio(global const float *in, global float *out, float factor) {\n"
    "    out[get_global_id(0)] = factor * in[get_global_id(0)] / in[get_global_id(0)];\n"
    "}\n";

int main(void) {
    float values[8] = {0}, factor = 2.5f;
    Cl cl = cl_open();
    cl_program program = cl_build(cl, SOURCE, NULL);
    cl_kernel ramp = cl_kernel_of(program, "ramp"), ratio = cl_kernel_of(program, "ratio");
    cl_mem in = cl_buffer(cl, sizeof values, values), out = cl_buffer(cl, sizeof values, values);
    gputap_name(out, "ratios");
    gputap_mark("step");
    SET_ARG(ramp, 0, in);
    cl_launch(cl, ramp, 8);
    SET_ARG(ratio, 0, in);
    SET_ARG(ratio, 1, out);
    SET_ARG(ratio, 2, factor);
    cl_launch(cl, ratio, 8);
    cl_read(cl, out, sizeof values, values);
    clCreateBuffer(cl.context, CL_MEM_READ_WRITE, 0, NULL, NULL);
    CHECK(clReleaseMemObject(in));
    CHECK(clReleaseKernel(ramp));
    CHECK(clReleaseKernel(ratio));
    CHECK(clReleaseProgram(program));
    cl_close(cl);
    return 0;
}
