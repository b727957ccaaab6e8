/* gputap.h: export buffers, mark loops and name objects from inside a C or C++ program.
 *
 *     cc program.c -I"$(gputap lib --include)" "$(gputap lib --api)" -lOpenCL
 *
 * Everything here works with and without the preloaded library, and from any thread. */
#ifndef GPUTAP_H
#define GPUTAP_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What cl_command_queue and cl_mem point to, so that this header needs no other. */
struct _cl_command_queue;
struct _cl_mem;

/* What an export returns. Each failure also prints its cause on stderr, and leaves the path as it was. */
enum gputap_result {
    GPUTAP_SUCCESS = 0,
    GPUTAP_ERROR_ARGUMENT = 1,     /* a null pointer, or an element size of 0 */
    GPUTAP_ERROR_OVERFLOW = 2,     /* a dimension past 2^32 - 1, or a size past 2^63 - 1 */
    GPUTAP_ERROR_OUT_OF_RANGE = 3, /* the region goes past the buffer's end */
    GPUTAP_ERROR_WRITE = 4,
    GPUTAP_ERROR_DRIVER = 5
};

/* Each writes the first width x height x elemsize bytes to a dump file, and says so on stdout. */
int gputap_export_host(const void *ptr, size_t width, size_t height, size_t elemsize, const char *path);
/* Waits for the context's work first. device_ptr is a CUdeviceptr or a pointer, anywhere in an allocation. */
int gputap_export_cuda(uint64_t device_ptr, size_t width, size_t height, size_t elemsize, const char *path);
/* Waits for the queue's work first. An image counts as its pixels, without padding. */
int gputap_export_cl(struct _cl_command_queue *queue, struct _cl_mem *mem, size_t width, size_t height,
                     size_t elemsize, const char *path);

/* These four speak to the preloaded library, and do nothing without it. */

/* Marks the start of a loop's iteration. */
void gputap_mark(const char *name);
/* Ends the current step. Steps count from 0. */
void gputap_step(void);
/* Gives a handle, or the allocation that a pointer lies in, a name of your own. */
void gputap_name(uint64_t handle_or_pointer, const char *name);
/* Switches the dumps that GPUTAP_DUMP selects off (0) or on again. */
void gputap_dump_enable(int on);

/* The name of a result code, or its number as text. It stays valid for ever. */
const char *gputap_cl_error_name(int code);
const char *gputap_cuda_error_name(int code);

#ifdef __cplusplus
}

template <typename T>
inline int gputap_export_cuda(T *device_ptr, size_t width, size_t height, size_t elemsize, const char *path) {
    return gputap_export_cuda(reinterpret_cast<uintptr_t>(device_ptr), width, height, elemsize, path);
}

template <typename T> inline void gputap_name(T *handle_or_pointer, const char *name) {
    gputap_name(reinterpret_cast<uintptr_t>(handle_or_pointer), name);
}
#else
#define gputap_export_cuda(device_ptr, width, height, elemsize, path)                                                  \
    gputap_export_cuda((uintptr_t)(device_ptr), width, height, elemsize, path)
#define gputap_name(handle_or_pointer, name) gputap_name((uintptr_t)(handle_or_pointer), name)
#endif

static inline void gputap_check_(int code, const char *(*name)(int), const char *text, const char *file, int line) {
    if (code != 0) {
        fprintf(stderr, "%s returned %d\n%s:%d error: %s\n", text, code, file, line, name(code));
        exit(EXIT_FAILURE);
    }
}

/* Each evaluates its expression once. Unless that gives success, it says what failed where, and exits. */
#define GPUTAP_CHECK_CL(...) gputap_check_((__VA_ARGS__), gputap_cl_error_name, #__VA_ARGS__, __FILE__, __LINE__)
#define GPUTAP_CHECK_CU(...) gputap_check_((__VA_ARGS__), gputap_cuda_error_name, #__VA_ARGS__, __FILE__, __LINE__)

#endif
