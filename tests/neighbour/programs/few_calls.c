/* Calls that compile nothing, one of which fails. Prints whether it runs with privileges that its caller lacks. */
#include "cl.h"
#include <sys/auxv.h>

int main(void) {
    Cl cl = cl_open();
    int data[4] = {1, 2, 3, 4};
    cl_mem buffer = cl_buffer(cl, sizeof data, data);
    cl_read(cl, buffer, sizeof data, data);
    printf("secure %lu, %d %d\n", getauxval(AT_SECURE), data[3], clFlush(NULL));
    CHECK(clReleaseMemObject(buffer));
    cl_close(cl);
}
