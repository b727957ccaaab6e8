/* With an argument, it forgets some of its releases. */
#include "cl.h"

static cl_mem last;
static void release_last(void) { CHECK(clReleaseMemObject(last)); }

int main(int count, char **words) {
    int bug = count > 1;
    Cl cl = cl_open();
    for (int round = 0; round < 5; round++) {
        cl_mem buffer = clCreateBuffer(cl.context, 0, 1000, NULL, NULL); // @buffers
        if (!bug || round < 2) CHECK(clReleaseMemObject(buffer));
    }
    cl_mem twice = clCreateBuffer(cl.context, 0, 64, NULL, NULL); // @retained
    CHECK(clRetainMemObject(twice));
    cl_event event;
    CHECK(clEnqueueFillBuffer(cl.queue, twice, "", 1, 0, 64, 0, NULL, &event)); // @event
    CHECK(clFinish(cl.queue));
    CHECK(clReleaseMemObject(twice));
    void *shared = clSVMAlloc(cl.context, CL_MEM_READ_WRITE, 512, 0); // @shared
    if (!bug) {
        CHECK(clReleaseMemObject(twice));
        CHECK(clReleaseEvent(event));
        clSVMFree(cl.context, shared);
    }
    last = cl_buffer(cl, 16, NULL);
    atexit(release_last);
    cl_close(cl);
}
