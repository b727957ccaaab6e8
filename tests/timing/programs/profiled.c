/* Five launches and five reads of 4 MiB. Prints the driver's own total time for each kind, in nanoseconds. */
#include "cl.h"

static cl_ulong duration(cl_event event) {
    cl_ulong start, end;
    CHECK(clWaitForEvents(1, &event));
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    CHECK(clReleaseEvent(event));
    return end - start;
}

int main(void) {
    static float host[1 << 20];
    size_t items = 1 << 20;
    Cl cl = cl_open();
    cl_command_queue queue = MADE(clCreateCommandQueue(cl.context, cl.device, CL_QUEUE_PROFILING_ENABLE, &status));
    cl_program program = cl_build(cl, "kernel void count(global float *x) { x[get_global_id(0)] += 1; }", NULL);
    cl_kernel kernel = cl_kernel_of(program, "count");
    cl_mem buffer = cl_buffer(cl, sizeof host, host);
    SET_ARG(kernel, 0, buffer);
    cl_ulong kernels = 0, reads = 0;
    for (int round = 0; round < 5; round++) {
        cl_event event;
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event));
        kernels += duration(event);
        CHECK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof host, host, 0, NULL, &event));
        reads += duration(event);
    }
    printf("{\"kernels\": %lu, \"reads\": %lu}\n", kernels, reads);
}
