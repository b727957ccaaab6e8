// Has the frames that nvcc and a statically linked CUDA runtime put between a launch and the driver, under their names.
#include "cl.h"

#ifdef __aarch64__
// The return address is signed where the processor can do that, and does not lie at the top of the frame.
#define CALL(next)                                                                                                     \
    "paciasp\n.cfi_negate_ra_state\nstr x30, [sp, -32]!\n.cfi_adjust_cfa_offset 32\n.cfi_offset x30, -32\nbl " next    \
    "\nldr x30, [sp], 32\n.cfi_adjust_cfa_offset -32\n.cfi_restore x30\nautiasp\n.cfi_negate_ra_state\n"
#define FINISH "clFinish"
#else
#define CALL(next) "push %rax\n.cfi_adjust_cfa_offset 8\ncall " next "\npop %rcx\n.cfi_adjust_cfa_offset -8\n"
#define FINISH "clFinish@PLT"
#endif
#define NO_LINES(name, next)                                                                                           \
    asm(".pushsection .text.runtime, \"ax\"\n.p2align 2\n.type " name ", @function\n" name ":\n.cfi_startproc\n"       \
        CALL(next) "ret\n.cfi_endproc\n.size " name ", . - " name "\n.popsection")
NO_LINES("libcudart_static_0123abcd", FINISH);
NO_LINES("cudaLaunchKernel", "libcudart_static_0123abcd");
extern "C" int cudaLaunchKernel(void *);

void __device_stub__Z5scalePf(float *data) { cudaLaunchKernel(data); }
void scale(float *data) { __device_stub__Z5scalePf(data); }

int main() {
    scale(nullptr); // @launch
}
