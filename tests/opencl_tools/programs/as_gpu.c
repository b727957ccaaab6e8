/* Goes between gputap and the loader, and makes a CPU's driver pass for a GPU's: the kernel `wild` is not run, and
 * every wait after its launch fails. A buffer of 7 MiB is more than its memory holds. */
#define _GNU_SOURCE
#include "cl.h"
#include <dlfcn.h>

#define NEXT(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))
static int faulted;

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                              const size_t *global, const size_t *local, cl_uint count, const cl_event *waits, cl_event *event) {
    char name[64] = "";
    NEXT(clGetKernelInfo)(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    if (strcmp(name, "wild")) return NEXT(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local, count, waits, event);
    faulted = 1;
    return NEXT(clEnqueueMarkerWithWaitList)(queue, count, waits, event);
}

cl_int clFinish(cl_command_queue queue) {
    cl_int code = NEXT(clFinish)(queue);
    return faulted ? CL_INVALID_COMMAND_QUEUE : code;
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events) {
    cl_int code = NEXT(clWaitForEvents)(count, events);
    return faulted ? CL_OUT_OF_RESOURCES : code;
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size, void *to,
                           cl_uint count, const cl_event *waits, cl_event *event) {
    return faulted ? CL_OUT_OF_RESOURCES : NEXT(clEnqueueReadBuffer)(queue, buffer, blocking, offset, size, to, count, waits, event);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void *answer, size_t *size) {
    cl_int code = NEXT(clGetDeviceInfo)(device, name, room, answer, size);
    if (code == CL_SUCCESS && name == CL_DEVICE_TYPE && answer) *(cl_device_type *)answer = CL_DEVICE_TYPE_GPU;
    return code;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *code) {
    if (size != 7 << 20) return NEXT(clCreateBuffer)(context, flags, size, host, code);
    if (code) *code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return NULL;
}
