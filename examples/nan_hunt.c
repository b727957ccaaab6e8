/* Ripples on a pond that dries up. Every call succeeds, and the result is NaN.
 * docs/walkthrough-opencl.md finds out why.
 *
 *     cc examples/nan_hunt.c -o nan_hunt -lOpenCL -lm
 *     gputap run --check nan -- ./nan_hunt
 *     gputap nan
 *
 * `./nan_hunt --fixed` runs without the bug. */
#include "opencl_setup.h"
#include <math.h>
#include <string.h>

enum { WIDTH = 64, HEIGHT = 48, STEPS = 6 };

static const char *SOURCE =
    "#define W get_global_size(0)\n"
    "#define AT(x, y) (clamp(y, 0, (int)get_global_size(1) - 1) * W + clamp(x, 0, (int)W - 1))\n"
    "#define HERE (get_global_id(1) * W + get_global_id(0))\n"
    "kernel void evaporate(global float *depth, float loss) {\n"
    "    depth[HERE] -= loss;\n"
    "}\n"
    "kernel void evaporate_fixed(global float *depth, float loss) {\n"
    "    depth[HERE] = fmax(depth[HERE] - loss, 0.0f);\n"
    "}\n"
    "kernel void wave_speed(global const float *depth, global float *speed, float gravity) {\n"
    "    speed[HERE] = sqrt(gravity * depth[HERE]);\n"
    "}\n"
    "kernel void ripple(global const float *speed, global const float *level, global float *next) {\n"
    "    int x = get_global_id(0), y = get_global_id(1);\n"
    "    float around = level[AT(x - 1, y)] + level[AT(x + 1, y)] + level[AT(x, y - 1)] + level[AT(x, y + 1)];\n"
    "    next[HERE] = level[HERE] + 0.05f * speed[HERE] * (around - 4 * level[HERE]);\n"
    "}\n";

int main(int argc, char **argv) {
    static float depths[HEIGHT][WIDTH], levels[HEIGHT][WIDTH];
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) {
            depths[y][x] = 0.05f + 0.015f * hypotf(x - 40, y - 17);
            levels[y][x] = 1 + 0.1f * cosf(0.5f * hypotf(x - 20, y - 30));
        }

    set_up(SOURCE);
    cl_kernel evaporate = new_kernel(argc > 1 && !strcmp(argv[1], "--fixed") ? "evaporate_fixed" : "evaporate");
    cl_kernel wave_speed = new_kernel("wave_speed"), ripple = new_kernel("ripple");
    cl_mem depth = new_buffer(sizeof depths, depths), speed = new_buffer(sizeof depths, NULL);
    cl_mem level[2] = {new_buffer(sizeof levels, levels), new_buffer(sizeof levels, NULL)};
    const float loss = 0.02f, gravity = 9.81f;
    const size_t grid[2] = {WIDTH, HEIGHT};
    SET_ARG(evaporate, 0, depth);
    SET_ARG(evaporate, 1, loss);
    SET_ARG(wave_speed, 0, depth);
    SET_ARG(wave_speed, 1, speed);
    SET_ARG(wave_speed, 2, gravity);
    SET_ARG(ripple, 0, speed);
    for (int step = 0; step < STEPS; step++) {
        launch(evaporate, grid, NULL);
        launch(wave_speed, grid, NULL);
        SET_ARG(ripple, 1, level[step % 2]);
        SET_ARG(ripple, 2, level[(step + 1) % 2]);
        launch(ripple, grid, NULL);
    }
    read_back(level[STEPS % 2], sizeof levels, levels);

    double sum = 0;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) sum += levels[y][x];
    printf("mean level after %d steps: %.4f\n", STEPS, fabs(sum) / (WIDTH * HEIGHT));

    clReleaseMemObject(depth);
    clReleaseMemObject(speed);
    clReleaseMemObject(level[0]);
    clReleaseMemObject(level[1]);
    clReleaseKernel(evaporate);
    clReleaseKernel(wave_speed);
    clReleaseKernel(ripple);
    tear_down();
}
