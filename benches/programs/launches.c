/* launches BYTES DISTINCT COUNT: a memory-bound kernel with two unchanged inputs and an output with DISTINCT contents. */
#include "cl.h"
#include <time.h>

static const char *SOURCE = "kernel void add(global const float *a, global const float *b, global float *sum, float step) {"
                            "    size_t at = get_global_id(0);"
                            "    sum[at] = a[at] + b[at] + step;"
                            "}";

static double ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(int words, char **word) {
    if (words != 4) return 2;
    size_t bytes = atol(word[1]), items = bytes / sizeof(float);
    int distinct = atoi(word[2]), count = atoi(word[3]);
    Cl cl = cl_open();
    cl_kernel kernel = cl_kernel_of(cl_build(cl, SOURCE, NULL), "add");
    float *data = malloc(bytes);
    cl_mem buffer = NULL;
    for (int arg = 0; arg < 3; arg++) {
        for (size_t at = 0; at < items; at++) data[at] = at % 1000 * (arg + 1);
        buffer = cl_buffer(cl, bytes, data);
        SET_ARG(kernel, arg, buffer);
    }
    double start = 0;
    for (int launch = 0; launch < count; launch++) {
        float step = launch % distinct;
        SET_ARG(kernel, 3, step);
        cl_launch(cl, kernel, items);
        /* The first launch loads the code. */
        if (launch == 0) CHECK(clFinish(cl.queue)), start = ms();
    }
    CHECK(clFinish(cl.queue));
    printf("%f ms a launch\n", (ms() - start) / (count - 1));
    cl_read(cl, buffer, bytes, data);
    return data[7] != 7 + 14 + (count - 1) % distinct;
}
