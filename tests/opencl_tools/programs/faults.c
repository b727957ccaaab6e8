/* Three launches, of which the second writes far outside its buffer in the case's bug. It prints the code of its wait. */
#include "cases.h"

static const char *SOURCE =
    "kernel void tame(global float *out, long index, float value) { out[index] = value; }\n"
    "kernel void wild(global float *out, long index, float value) { out[index << 40] = value; }\n";
static float host[4] = {1, 2, 3, 4};

static cl_kernel prepared(const char *name, cl_mem out, cl_long index) {
    cl_kernel kernel = cl_kernel_of(cl_build(cl, SOURCE, NULL), name);
    float value = 2.5;
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, index);
    SET_ARG(kernel, 2, value);
    return kernel;
}

/* One launch is waited for, and three are not. A driver may refuse what follows a fault, so their codes are ignored. */
static cl_mem launches(cl_event *last) {
    cl_mem out = cl_buffer(cl, sizeof host, host);
    cl_kernel tame = prepared("tame", out, 0), second = prepared(bug ? "wild" : "tame", out, 3);
    cl_launch(cl, tame, 1);
    CHECK(clFinish(cl.queue));
    cl_kernel kernels[] = {tame, second, tame};
    for (int i = 0; i < 3; i++) clEnqueueNDRangeKernel(cl.queue, kernels[i], 1, NULL, (size_t[]){1}, NULL, 0, NULL, i == 1 ? last : NULL);
    return out;
}

static void finish(void) {
    launches(NULL);
    printf("%d\n", clFinish(cl.queue));
}

static void read_back(void) {
    printf("%d\n", clEnqueueReadBuffer(cl.queue, launches(NULL), CL_TRUE, 0, sizeof host, host, 0, NULL, NULL));
}

static void wait_for_event(void) {
    cl_event event;
    launches(&event);
    printf("%d\n", clWaitForEvents(1, &event));
}

/* A wait inside either enqueue would never end. The bug gives the user event an error, which is no kernel's fault. */
static void user_event(void) {
    cl_kernel tame = prepared("tame", cl_buffer(cl, sizeof host, host), 0);
    cl_event gate = MADE(clCreateUserEvent(cl.context, &status));
    CHECK(clEnqueueNDRangeKernel(cl.queue, tame, 1, NULL, (size_t[]){1}, NULL, 1, &gate, NULL));
    cl_launch(cl, tame, 1);
    cl_event waited = bug ? MADE(clCreateUserEvent(cl.context, &status)) : gate;
    if (bug) CHECK(clSetUserEventStatus(waited, CL_OUT_OF_RESOURCES));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    printf("%d\n", clWaitForEvents(1, &waited));
    CHECK(clFinish(cl.queue));
}

static void freed_pointer(void) {
    cl_kernel kernel = prepared(bug ? "wild" : "tame", NULL, 3);
    float *out = clSVMAlloc(cl.context, CL_MEM_READ_WRITE, 64, 0);
    CHECK(clSetKernelArgSVMPointer(kernel, 0, out));
    if (bug) clSVMFree(cl.context, out);
    cl_launch(cl, kernel, 1);
    printf("%d\n", clFinish(cl.queue));
}

/* Launch 1777 of 2000 is the wild one. With several queues, each launch waits for the one before it. */
static void launch_many(int queue_count) {
    cl_mem out = cl_buffer(cl, sizeof host, host);
    cl_kernel tame = prepared("tame", out, 0), second = prepared(bug ? "wild" : "tame", out, 3);
    cl_command_queue queues[] = {cl.queue, MADE(clCreateCommandQueue(cl.context, cl.device, 0, &status))};
    cl_event last = NULL;
    for (int number = 1; number <= 2000; number++) {
        cl_event before = last;
        CHECK(clEnqueueNDRangeKernel(queues[number % queue_count], number == 1777 ? second : tame, 1, NULL, (size_t[]){1}, NULL,
                                     !!before, before ? &before : NULL, &last));
    }
    for (int at = 0; at < queue_count; at++) CHECK(clFlush(queues[at]));
    printf("%d\n", clWaitForEvents(1, &last));
}

static void many(void) { launch_many(1); }

static void many_in_two_queues(void) { launch_many(2); }

/* `--sync` cannot wait for the guilty launch, and meets its fault at the next one. */
static void behind_held(void) {
    cl_mem out = cl_buffer(cl, sizeof host, host);
    cl_kernel first = prepared(bug ? "wild" : "tame", out, 3), tame = prepared("tame", out, 0);
    cl_event gate = MADE(clCreateUserEvent(cl.context, &status));
    CHECK(clEnqueueNDRangeKernel(cl.queue, first, 1, NULL, (size_t[]){1}, NULL, 1, &gate, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    clEnqueueNDRangeKernel(cl.queue, tame, 1, NULL, (size_t[]){1}, NULL, 0, NULL, NULL);
    printf("%d\n", clFinish(cl.queue));
}

RUN_CASES(CASE(behind_held), CASE(many), CASE(many_in_two_queues), CASE(finish), CASE(read_back), CASE(wait_for_event), CASE(user_event), CASE(freed_pointer))
