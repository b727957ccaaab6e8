/* An exact kernel, then one whose precision is up to the device. Prints the bits of the result. */
#include "cl.h"

enum { COUNT = 1024 };

int main(void) {
    const char *source = "kernel void ramp(global float *x) { x[get_global_id(0)] = get_global_id(0) * 0.00390625f; }"
                         "kernel void wave(global float *x) { x[get_global_id(0)] = native_sin(x[get_global_id(0)]); }";
    Cl cl = cl_open();
    cl_program program = cl_build(cl, source, NULL);
    unsigned bits[COUNT] = {0};
    cl_mem buffer = cl_buffer(cl, sizeof bits, bits);
    for (int i = 0; i < 2; i++) {
        cl_kernel kernel = cl_kernel_of(program, i ? "wave" : "ramp");
        SET_ARG(kernel, 0, buffer);
        cl_launch(cl, kernel, COUNT);
    }
    cl_read(cl, buffer, sizeof bits, bits);
    for (int i = 0; i < COUNT; i++) printf("%u\n", bits[i]);
}
