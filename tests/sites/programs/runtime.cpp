// Has the frames that nvcc and a statically linked CUDA runtime put between a launch and the driver, under their names.
#include "cl.h"

#define NO_LINES(name, next)                                                                                           \
    asm(".pushsection .text.runtime, \"ax\"\n.type " name ", @function\n" name ":\n.cfi_startproc\npush %rax\n"        \
        ".cfi_adjust_cfa_offset 8\ncall " next "\npop %rcx\n.cfi_adjust_cfa_offset -8\nret\n.cfi_endproc\n"            \
        ".size " name ", . - " name "\n.popsection")
NO_LINES("libcudart_static_0123abcd", "clFinish@PLT");
NO_LINES("cudaLaunchKernel", "libcudart_static_0123abcd");
extern "C" int cudaLaunchKernel(void *);

void __device_stub__Z5scalePf(float *data) { cudaLaunchKernel(data); }
void scale(float *data) { __device_stub__Z5scalePf(data); }

int main() {
    scale(nullptr); // @launch
}
