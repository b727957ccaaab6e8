/* Cancels a launch through its user event. The driver is slow about it, so another thread sees each stage. */
#include "cl.h"
#include <pthread.h>
#include <unistd.h>

static __thread int is_slow;

/* It takes the place of the C library's, for the driver too. */
int pthread_mutex_lock(pthread_mutex_t *mutex) {
    if (is_slow) usleep(10000);
    return pthread_mutex_timedlock(mutex, &(struct timespec){.tv_sec = time(NULL) + 3600});
}

int main(void) {
    Cl cl = cl_open();
    cl_program program = cl_build(cl, "kernel void fill(global float *out) { out[get_global_id(0)] = 7; }", NULL);
    cl_kernel kernel = cl_kernel_of(program, "fill");
    cl_mem out = cl_buffer(cl, 64, NULL);
    cl_event done, gate = MADE(clCreateUserEvent(cl.context, &status));
    SET_ARG(kernel, 0, out);
    CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, (size_t[]){16}, NULL, 1, &gate, &done));
    is_slow = 1;
    CHECK(clSetUserEventStatus(gate, -1));
    is_slow = 0;
    printf("waited %d\n", clWaitForEvents(1, &done));
}
