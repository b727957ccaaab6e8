/* Usage: sizes queues|events|unordered COUNT, or sizes quit ok|bug. */
#include "cases.h"

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int count = atoi(argv[2]);
    cl = cl_open();
    one = cl.queue, two = queue_with(0);
    cl_mem v = zeros();
    if (!strcmp(argv[1], "quit")) {
        CHECK(clEnqueueReadBuffer(one, v, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));
        if (!strcmp(argv[2], "ok")) finish();
        _exit(0);
    }
    /* Each fill waits for the one before, on another queue. Only the queues of `unordered` are never waited for. */
    int is_ordered = strcmp(argv[1], "unordered"), has_two = !strcmp(argv[1], "events");
    cl_event last = NULL, next;
    for (int at = 0; at < count; at++) {
        cl_command_queue queue = has_two ? (at % 2 ? one : two) : queue_with(0);
        int waits = last && is_ordered;
        CHECK(clEnqueueFillBuffer(queue, v, &at, 4, 0, BYTES, waits, waits ? &last : NULL, &next));
        CHECK(clFlush(queue));
        if (last) CHECK(clReleaseEvent(last));
        last = next;
        if (has_two && at % 50000 == 49999) CHECK(clWaitForEvents(1, &last));
    }
    CHECK(clWaitForEvents(1, &last));
    cl_read(cl, v, BYTES, host);
    printf("%d\n", host[0]);
}
