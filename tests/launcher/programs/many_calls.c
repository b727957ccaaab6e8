/* Makes 100,000 calls. */
#include "cl.h"

int main(void) {
    cl_uint platforms;
    for (int call = 0; call < 100000; call++) CHECK(clGetPlatformIDs(0, NULL, &platforms));
    return 0;
}
