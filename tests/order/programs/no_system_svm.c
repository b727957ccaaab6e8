/* Goes between gputap and the loader, and denies that the device can reach all of the host's memory. Where it can, no
 * pointer is a misuse. */
#define _GNU_SOURCE
#include "cl.h"
#include <dlfcn.h>

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void *answer, size_t *size) {
    cl_int code = ((__typeof__(&clGetDeviceInfo))dlsym(RTLD_NEXT, "clGetDeviceInfo"))(device, name, room, answer, size);
    if (code == CL_SUCCESS && name == CL_DEVICE_SVM_CAPABILITIES && answer)
        *(cl_device_svm_capabilities *)answer &= ~CL_DEVICE_SVM_FINE_GRAIN_SYSTEM;
    return code;
}
