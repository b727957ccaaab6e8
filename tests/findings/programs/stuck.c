/* Finishes one launch, then enqueues a second behind a user event. What follows depends on the argument:
   "hang" waits for it on two threads, "crash" dies, and "fine" sets the event first. */
#include "cl.h"
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

static void *wait_for(void *event) {
    CHECK(clWaitForEvents(1, event));
    return NULL;
}

int main(int argc, char **argv) {
    Cl cl = cl_open();
    cl_program program = cl_build(cl,
        "kernel void first(global int *out) { out[0] = 1; }"
        "kernel void second(global int *out) { out[0] = 2; }", NULL);
    cl_kernel first = cl_kernel_of(program, "first"), second = cl_kernel_of(program, "second");
    cl_mem out = cl_buffer(cl, sizeof(int), NULL);
    SET_ARG(first, 0, out);
    SET_ARG(second, 0, out);
    cl_launch(cl, first, 1);
    CHECK(clFinish(cl.queue));

    size_t items = 1;
    cl_event gate = MADE(clCreateUserEvent(cl.context, &status)), done;
    CHECK(clEnqueueNDRangeKernel(cl.queue, second, 1, NULL, &items, NULL, 1, &gate, &done));
    if (!strcmp(argv[1], "crash")) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    }
    if (!strcmp(argv[1], "fine")) CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    pthread_t thread;
    pthread_create(&thread, NULL, wait_for, &done);
    printf("waiting\n");
    fflush(stdout);
    CHECK(clFinish(cl.queue));
    return pthread_join(thread, NULL);
}
