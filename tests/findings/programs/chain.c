/* Waits for ever at the end of a chain over three queues, in the way that the second argument names. The first says what
   holds the chain up: an unset user "event", or a "kernel" that spins. */
#include "cl.h"

int main(int argc, char **argv) {
    Cl cl = cl_open();
    cl_program program = cl_build(cl, "kernel void turn(volatile global int *go) { while (!go[0]) {} }", NULL);
    cl_kernel turn = cl_kernel_of(program, "turn");
    int is_event = !strcmp(argv[1], "event");
    cl_mem go = cl_buffer(cl, sizeof(int), &is_event);
    SET_ARG(turn, 0, go);
    cl_command_queue second = MADE(clCreateCommandQueueWithProperties(cl.context, cl.device, NULL, &status));
    cl_queue_properties any_order[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    cl_command_queue third = MADE(clCreateCommandQueueWithProperties(cl.context, cl.device, any_order, &status));

    size_t items = 1;
    cl_event gate = MADE(clCreateUserEvent(cl.context, &status)), marked, ended;
    cl_event open = MADE(clCreateUserEvent(cl.context, &status));
    CHECK(clSetUserEventStatus(open, CL_COMPLETE));
    CHECK(clEnqueueNDRangeKernel(cl.queue, turn, 1, NULL, &items, NULL, 1, is_event ? &gate : &open, NULL));
    for (int count = 0; count < 5; count++) cl_launch(cl, turn, 1);
    CHECK(clEnqueueMarkerWithWaitList(cl.queue, 0, NULL, &marked));
    CHECK(clEnqueueBarrierWithWaitList(third, 2, (cl_event[]){open, marked}, NULL));
    CHECK(clEnqueueNDRangeKernel(third, turn, 1, NULL, &items, NULL, 0, NULL, &ended));
    CHECK(clFlush(cl.queue));
    CHECK(clFlush(third));
    if (!strcmp(argv[2], "read")) CHECK(clEnqueueReadBuffer(second, go, CL_TRUE, 0, sizeof(int), &is_event, 1, &ended, NULL));
    if (!strcmp(argv[2], "events")) CHECK(clWaitForEvents(1, &ended));
    CHECK(clFinish(third));
}
