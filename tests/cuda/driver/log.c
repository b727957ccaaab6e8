// The driver's log of failures, a message and then a line with the result.
#include "state.h"
#include <stdio.h>

static char text[25600];
static unsigned length;

CUresult logged(CUresult result, const char *function, const char *message) {
    const char *name;
    cuGetErrorName(result, &name);
    if (length < sizeof text - 512)
        length += sprintf(text + length,
                          "[00:00:00.000][%lu][CUDA][E] %s\n[00:00:00.000][%lu][CUDA][E] Returning %d (%s) from %s\n",
                          pthread_self(), message, pthread_self(), result, name, function);
    return result;
}

CUresult cuLogsCurrent(unsigned *position, unsigned flags) {
    LOCKED;
    *position = length;
    return CUDA_SUCCESS;
}

CUresult cuLogsDumpToMemory(unsigned *position, char *into, size_t *size, unsigned flags) {
    LOCKED;
    *size = strlen(strncpy(into, text + (position ? *position : 0), *size - 1));
    if (position) *position = length;
    return CUDA_SUCCESS;
}
