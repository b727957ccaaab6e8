/* Four steps of two launches: `lower` takes 1 from 2.5, and `root` takes the root of that. So the first NaN is in step 2, in launch 6.
 * With an argument, the program ends each step itself. */
#include "cl.h"
#include <gputap.h>

static const char *SOURCE = "kernel void lower(global float *x, float by) { x[get_global_id(0)] -= by; }"
                            "kernel void root(global const float *x, global float *y, long count) {"
                            "    y[get_global_id(0)] = sqrt(x[get_global_id(0)]);"
                            "}";

int main(int argc, char **argv) {
    Cl cl = cl_open();
    cl_program program = cl_build(cl, SOURCE, NULL);
    cl_kernel lower = cl_kernel_of(program, "lower"), root = cl_kernel_of(program, "root");
    cl_mem x = cl_buffer(cl, 8, (float[]){9, 2.5}), y = cl_buffer(cl, 8, (float[2]){0});
    SET_ARG(lower, 0, x);
    SET_ARG(lower, 1, (float){1});
    SET_ARG(root, 0, x);
    SET_ARG(root, 1, y);
    SET_ARG(root, 2, (cl_long){3000000000});
    for (int step = 0; step < 4; step++) {
        cl_launch(cl, lower, 2);
        cl_launch(cl, root, 2);
        CHECK(clFinish(cl.queue));
        if (argc > 1) gputap_step();
    }
    return 0;
}
