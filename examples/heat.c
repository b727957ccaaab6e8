/* Heat spreads along a rod, with a time step that is too long. The values blow up, and none is a NaN.
 * docs/values.md and docs/checks.md find where.
 *
 *     cc examples/heat.c -o heat -lOpenCL
 *     gputap run --max-abs 1e6 -- ./heat */
#include "opencl_setup.h"

enum { CELLS = 256, STEPS = 20 };

static const char *SOURCE =
    "kernel void diffuse(global const float *heat, global float *next, float rate) {\n"
    "    int i = get_global_id(0), last = get_global_size(0) - 1;\n"
    "    next[i] = heat[i] + rate * (heat[max(i - 1, 0)] - 2 * heat[i] + heat[min(i + 1, last)]);\n"
    "}\n";

int main(void) {
    static float cells[CELLS] = {[CELLS / 2] = 1};
    set_up(SOURCE);
    cl_kernel diffuse = new_kernel("diffuse");
    cl_mem heat[2] = {new_buffer(sizeof cells, cells), new_buffer(sizeof cells, NULL)};
    /* The bug: the scheme is stable only up to a rate of 0.5. */
    const float rate = 3;
    const size_t grid[2] = {CELLS, 1};
    SET_ARG(diffuse, 2, rate);
    for (int step = 0; step < STEPS; step++) {
        SET_ARG(diffuse, 0, heat[step % 2]);
        SET_ARG(diffuse, 1, heat[(step + 1) % 2]);
        launch(diffuse, grid, NULL);
    }
    read_back(heat[STEPS % 2], sizeof cells, cells);

    clReleaseMemObject(heat[0]);
    clReleaseMemObject(heat[1]);
    clReleaseKernel(diffuse);
    tear_down();
}
