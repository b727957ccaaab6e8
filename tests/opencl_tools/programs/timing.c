/* What a program can see of profiling, and work whose times it prints itself. */
#include "cases.h"

static const char *SOURCE =
    "kernel void spin(global float *out) {\n"
    "    float x = out[0];\n"
    "    for (int i = 0; i < 200000; i++) x = x * 0.5f + 1;\n"
    "    out[0] = x;\n"
    "}\n";
static float host[1 << 16];

static cl_kernel spin(cl_mem out) {
    cl_kernel kernel = cl_kernel_of(cl_build(cl, SOURCE, NULL), "spin");
    SET_ARG(kernel, 0, out);
    return kernel;
}

static void describe(cl_command_queue queue) {
    cl_queue_properties list[8];
    size_t size = 99;
    cl_event event;
    cl_ulong end;
    printf("properties %#lx;", INFO(cl_command_queue_properties, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES));
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size));
    for (size_t i = 0; i < size / sizeof *list; i++) printf(" %#lx", list[i]);
    printf("; with little room %d", clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, 8, list, NULL));
    CHECK(clEnqueueReadBuffer(queue, cl_buffer(cl, 64, host), CL_TRUE, 0, 64, host, 0, NULL, &event));
    CHECK(clFinish(queue));
    printf("; times %d\n", clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    CHECK(clReleaseEvent(event));
    CHECK(clReleaseCommandQueue(queue));
}

/* Eight queues with a read on each, and one that is refused. */
static void view(void) {
    cl_queue_properties lists[][3] = {{0}, {CL_QUEUE_PROPERTIES, 0}, {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE},
                                      {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE}};
    for (int bits = 0; bits < 3; bits++) describe(MADE(clCreateCommandQueue(cl.context, cl.device, bits, &status)));
    describe(MADE(clCreateCommandQueueWithProperties(cl.context, cl.device, NULL, &status)));
    for (int i = 0; i < 4; i++) describe(MADE(clCreateCommandQueueWithProperties(cl.context, cl.device, lists[i], &status)));
    cl_int code;
    clCreateCommandQueueWithProperties(cl.context, cl.device, (cl_queue_properties[]){12345, 1, 0}, &code);
    printf("refused %d\n", code);
}

/* Prints the sum of five launches' times. */
static void own_times(void) {
    cl.queue = MADE(clCreateCommandQueue(cl.context, cl.device, CL_QUEUE_PROFILING_ENABLE, &status));
    cl_kernel kernel = spin(cl_buffer(cl, sizeof host, host));
    cl_ulong total = 0;
    for (int i = 0; i < 5; i++) {
        cl_event event;
        CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, (size_t[]){1}, NULL, 0, NULL, &event));
        CHECK(clWaitForEvents(1, &event));
        total += INFO(cl_ulong, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END);
        total -= INFO(cl_ulong, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START);
        CHECK(clReleaseEvent(event));
    }
    printf("%lu\n", total);
}

/* An upload, three launches and a read behind a user event, which any added wait would deadlock on. */
static void held(void) {
    cl_mem out = cl_buffer(cl, sizeof host, NULL);
    cl_kernel kernel = spin(out);
    cl_event gate = MADE(clCreateUserEvent(cl.context, &status));
    CHECK(clEnqueueWriteBuffer(cl.queue, out, CL_FALSE, 0, sizeof host, host, 1, &gate, NULL));
    for (int i = 0; i < 3; i++) cl_launch(cl, kernel, 1);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    cl_read(cl, out, 1000, host);
    cl_close(cl);
}

RUN_CASES(CASE(view), CASE(own_times), CASE(held))
