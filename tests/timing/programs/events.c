/* `events CASE`: launches that wait for each other, or fail to. The comments give the launches' numbers. */
#include "cl.h"

enum { ITEMS = 1024 };
static Cl cl;
static cl_kernel count;
static float host[ITEMS];

static cl_command_queue new_queue(cl_queue_properties flags) {
    cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, flags, 0};
    return MADE(clCreateCommandQueueWithProperties(cl.context, cl.device, properties, &status));
}

static cl_event launch_on(cl_mem buffer, cl_command_queue queue, int waits, const cl_event *awaited) {
    size_t items = ITEMS;
    cl_event event;
    SET_ARG(count, 0, buffer);
    CHECK(clEnqueueNDRangeKernel(queue, count, 1, NULL, &items, NULL, waits, awaited, &event));
    return event;
}

/* Starts on different queues agree only roughly. Waiting after each launch keeps the bars in their order. */
static cl_event launch(cl_command_queue queue, int waits, const cl_event *awaited) {
    cl_event event = launch_on(cl_buffer(cl, sizeof host, host), queue, waits, awaited);
    CHECK(clFinish(queue));
    return event;
}

static void lists(cl_command_queue a, cl_command_queue b) {
    cl_event first = launch(a, 0, NULL);                   /* 1 */
    cl_event both[] = {launch(a, 1, &first), NULL}, read;  /* 2: its queue orders it already */
    both[1] = launch(b, 1, &first);                        /* 3 */
    CHECK(clWaitForEvents(2, both));
    CHECK(clEnqueueReadBuffer(a, cl_buffer(cl, sizeof host, host), CL_TRUE, 0, sizeof host, host, 1, &both[1], &read));
    launch(b, 1, &read);                                   /* 4 */
    if (clWaitForEvents(2, (cl_event[]){first, NULL}) == CL_SUCCESS) exit(1);
}

static void markers(cl_command_queue a, cl_command_queue b) {
    cl_event marker;
    launch(a, 0, NULL); /* 1 */
    launch(a, 0, NULL); /* 2 */
    CHECK(clEnqueueMarkerWithWaitList(a, 0, NULL, &marker));
    launch(a, 0, NULL); /* 3 */
    CHECK(clEnqueueBarrierWithWaitList(b, 1, &marker, NULL));
    launch(b, 0, NULL); /* 4 */
    launch(b, 0, NULL); /* 5 */
}

static void out_of_order(cl_command_queue queue) {
    cl_event first = launch(queue, 0, NULL), marker; /* 1 */
    launch(queue, 1, &first);                        /* 2 */
    cl_event third = launch(queue, 0, NULL);         /* 3 */
    CHECK(clEnqueueMarkerWithWaitList(queue, 1, &third, &marker));
    launch(queue, 0, NULL);                          /* 4: a marker holds nothing back */
    CHECK(clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL));
    launch(queue, 0, NULL);                          /* 5 */
    CHECK(clWaitForEvents(1, &marker));
    CHECK(clFinish(queue));
}

static void race(cl_command_queue a, cl_command_queue b) {
    cl_mem buffer = cl_buffer(cl, sizeof host, host);
    launch(a, 0, NULL);            /* 1 */
    launch_on(buffer, a, 0, NULL); /* 2 */
    CHECK(clEnqueueWriteBuffer(b, buffer, CL_TRUE, 0, sizeof host, host, 0, NULL, NULL));
}

int main(int argc, char **argv) {
    cl = cl_open();
    count = cl_kernel_of(cl_build(cl, "kernel void count(global float *x) { x[get_global_id(0)] += 1; }", NULL), "count");
    cl_command_queue a = cl.queue, b = new_queue(0);
    if (!strcmp(argv[1], "lists")) lists(a, b);
    if (!strcmp(argv[1], "markers")) markers(a, b);
    if (!strcmp(argv[1], "out_of_order")) out_of_order(new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE));
    if (!strcmp(argv[1], "race")) race(a, b);
    CHECK(clFinish(a));
    CHECK(clFinish(b));
}
