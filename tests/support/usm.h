/* Intel's unified shared memory. No loader exports its functions. */
#pragma once
#include "cl.h"
#include <CL/cl_ext.h>

/* USM(cl, clMemFreeINTEL)(cl.context, pointer) */
#define USM(cl, name) ((__typeof__(&name))usm_function((cl).platform, #name))

static inline void *usm_function(cl_platform_id platform, const char *name) {
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    if (!function) fprintf(stderr, "the driver has no %s\n", name), exit(99);
    return function;
}

/* `kind` is host, device or shared. */
static inline void *usm_allocate(Cl cl, const char *kind, size_t bytes) {
    if (!strcmp(kind, "host")) return MADE(USM(cl, clHostMemAllocINTEL)(cl.context, NULL, bytes, 0, &status));
    if (!strcmp(kind, "shared")) return MADE(USM(cl, clSharedMemAllocINTEL)(cl.context, cl.device, NULL, bytes, 0, &status));
    return MADE(USM(cl, clDeviceMemAllocINTEL)(cl.context, cl.device, NULL, bytes, 0, &status));
}

static inline void usm_copy(Cl cl, cl_bool blocks, void *to, const void *from, size_t bytes) {
    CHECK(USM(cl, clEnqueueMemcpyINTEL)(cl.queue, blocks, to, from, bytes, 0, NULL, NULL));
}

static inline void usm_fill(Cl cl, void *to, const void *word, size_t bytes) {
    CHECK(USM(cl, clEnqueueMemFillINTEL)(cl.queue, to, word, 4, bytes, 0, NULL, NULL));
}

static inline void usm_free(Cl cl, void *pointer) { CHECK(USM(cl, clMemBlockingFreeINTEL)(cl.context, pointer)); }

static inline void usm_set_arg(Cl cl, cl_kernel kernel, cl_uint index, const void *pointer) {
    CHECK(USM(cl, clSetKernelArgMemPointerINTEL)(kernel, index, pointer));
}
