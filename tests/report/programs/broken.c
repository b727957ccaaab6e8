/* Builds a kernel whose error message, and so the build log, is markup. */
#include "cl.h"

int main(void) {
    Cl cl = cl_open();
    const char *source = "#error \"</script><img src=x onerror=alert(1)>\"\n";
    cl_program program = MADE(clCreateProgramWithSource(cl.context, 1, &source, NULL, &status));
    return clBuildProgram(program, 1, &cl.device, NULL, NULL, NULL) != CL_BUILD_PROGRAM_FAILURE;
}
