/* An image filter whose result depends on the size of its work-groups.
 * docs/walkthrough-opencl.md finds the kernel at fault.
 *
 *     cc examples/seams.c -o seams -lOpenCL -lm
 *     gputap run --dump '*' -o good -- ./seams 64
 *     gputap run --dump '*' -o bad -- ./seams 16
 *     gputap diff good bad */
#include "opencl_setup.h"
#include <math.h>

enum { WIDTH = 64, HEIGHT = 32, PASSES = 3 };

static const char *SOURCE =
    "#define HERE (get_global_id(1) * get_global_size(0) + get_global_id(0))\n"
    "kernel void brighten(global const float *in, global float *out, float gain) {\n"
    "    out[HERE] = gain * in[HERE];\n"
    "}\n"
    /* The bug: the tile lacks the pixel on either side that belongs to the next work-group. */
    "kernel void smooth(global const float *in, global float *out) {\n"
    "    local float tile[64];\n"
    "    int x = get_local_id(0), last = get_local_size(0) - 1;\n"
    "    tile[x] = in[HERE];\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    out[HERE] = 0.25f * tile[max(x - 1, 0)] + 0.5f * tile[x] + 0.25f * tile[min(x + 1, last)];\n"
    "}\n";

int main(int argc, char **argv) {
    const size_t grid[2] = {WIDTH, HEIGHT}, group[2] = {argc > 1 ? atoi(argv[1]) : WIDTH, 1};
    static float pixels[HEIGHT][WIDTH];
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) pixels[y][x] = 4 * x + y;

    set_up(SOURCE);
    cl_kernel brighten = new_kernel("brighten"), smooth = new_kernel("smooth");
    cl_mem picture = new_buffer(sizeof pixels, pixels), bright = new_buffer(sizeof pixels, NULL);
    cl_mem result = new_buffer(sizeof pixels, NULL);
    const float gain = 2;
    SET_ARG(brighten, 1, bright);
    SET_ARG(brighten, 2, gain);
    SET_ARG(smooth, 0, bright);
    SET_ARG(smooth, 1, result);
    for (int pass = 0; pass < PASSES; pass++) {
        cl_mem in = pass == 0 ? picture : result;
        SET_ARG(brighten, 0, in);
        launch(brighten, grid, NULL);
        launch(smooth, grid, group);
    }
    read_back(result, sizeof pixels, pixels);

    double squares = 0;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 1; x < WIDTH; x++) squares += pow(pixels[y][x] - pixels[y][x - 1], 2);
    printf("roughness: %.2f\n", sqrt(squares / (HEIGHT * (WIDTH - 1))));

    clReleaseMemObject(picture);
    clReleaseMemObject(bright);
    clReleaseMemObject(result);
    clReleaseKernel(brighten);
    clReleaseKernel(smooth);
    tear_down();
}
