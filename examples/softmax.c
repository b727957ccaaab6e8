/* A softmax that does not subtract the largest score first. Its NaN begins as an overflow, as docs/nan.md shows.
 *
 *     cc examples/softmax.c -o softmax -lOpenCL
 *     gputap run --check nan -- ./softmax
 *     gputap nan */
#include "opencl_setup.h"

enum { COUNT = 64 };

static const char *SOURCE =
    "kernel void exponential(global const float *scores, global float *weights) {\n"
    "    weights[get_global_id(0)] = exp(scores[get_global_id(0)]);\n"
    "}\n"
    "kernel void add_up(global const float *weights, global float *total, int count) {\n"
    "    float sum = 0;\n"
    "    for (int i = 0; i < count; i++) sum += weights[i];\n"
    "    *total = sum;\n"
    "}\n"
    "kernel void divide(global const float *weights, global const float *total, global float *shares) {\n"
    "    shares[get_global_id(0)] = weights[get_global_id(0)] / *total;\n"
    "}\n";

int main(void) {
    static float values[COUNT] = {[17] = 100};
    set_up(SOURCE);
    cl_kernel exponential = new_kernel("exponential"), add_up = new_kernel("add_up"), divide = new_kernel("divide");
    cl_mem scores = new_buffer(sizeof values, values), weights = new_buffer(sizeof values, NULL);
    cl_mem shares = new_buffer(sizeof values, NULL), total = new_buffer(sizeof(float), NULL);
    const int count = COUNT;
    const size_t each[2] = {COUNT, 1}, one[2] = {1, 1};
    SET_ARG(exponential, 0, scores);
    SET_ARG(exponential, 1, weights);
    launch(exponential, each, NULL);
    SET_ARG(add_up, 0, weights);
    SET_ARG(add_up, 1, total);
    SET_ARG(add_up, 2, count);
    launch(add_up, one, NULL);
    SET_ARG(divide, 0, weights);
    SET_ARG(divide, 1, total);
    SET_ARG(divide, 2, shares);
    launch(divide, each, NULL);
    read_back(shares, sizeof values, values);

    clReleaseMemObject(scores);
    clReleaseMemObject(weights);
    clReleaseMemObject(shares);
    clReleaseMemObject(total);
    clReleaseKernel(exponential);
    clReleaseKernel(add_up);
    clReleaseKernel(divide);
    tear_down();
}
