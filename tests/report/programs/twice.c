/* One line fails twice, since a buffer cannot be empty. */
#include "cl.h"

int main(void) {
    Cl cl = cl_open();
    for (int round = 0; round < 2; round++) {
        if (clCreateBuffer(cl.context, CL_MEM_READ_WRITE, 0, NULL, NULL)) return 1;
    }
    return 0;
}
