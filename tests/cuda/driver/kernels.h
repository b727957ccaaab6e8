// What the stand-in runs in place of device code: host functions, found by the kernel's symbol.
#pragma once
#include "api.h"

enum { MAX_PARAMS = 16 };

typedef struct {
    const char *symbol;
    void (*run)(Dim3 grid, Dim3 block, void **params);
    // The parameters' sizes, up to the first 0, and their alignments.
    unsigned short sizes[MAX_PARAMS], alignments[MAX_PARAMS];
    // From `__launch_bounds__`, or 0.
    int max_threads;
} HostKernel;

#ifdef __cplusplus
extern "C"
#endif
// Call it from a constructor in any file of this folder.
void add_host_kernel(HostKernel kernel);

#ifdef __cplusplus
extern "C"
#endif
// An element of the memory behind a texture or surface object.
float *texel(uint64_t object, size_t x, size_t y);

// The only module variable. All modules share it.
extern float bias;
