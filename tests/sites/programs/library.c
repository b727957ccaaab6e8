/* A library between a program and the driver. */
#include "cl.h"

cl_mem kept;

/* Alignment together with an array of variable length gives this frame the most unusual unwinding rule. */
static __attribute__((noinline)) int hidden(cl_context context, size_t bytes) {
    volatile char aligned[64] __attribute__((aligned(64))), variable[bytes + 1];
    aligned[0] = variable[0] = 0;
    kept = clCreateBuffer(context, 0, bytes, NULL, NULL);
    return aligned[0] + variable[0];
}

int library_allocate(cl_context context, size_t bytes) { return hidden(context, bytes) + 1; }

__attribute__((destructor)) static void release(void) {
    if (kept) clReleaseMemObject(kept);
}
