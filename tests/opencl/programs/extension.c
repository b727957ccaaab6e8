/* Calls one of PoCL's extensions with bad arguments, and asks for one that does not exist. */
#include "cl.h"

int main(void) {
    cl_platform_id platform = cl_open().platform;
    cl_int (*function)(cl_mem, cl_mem) = clGetExtensionFunctionAddressForPlatform(platform, "clSetContentSizeBufferPoCL");
    printf("%d %d\n", function(NULL, NULL), !clGetExtensionFunctionAddressForPlatform(platform, "clNoSuchThingKHR"));
}
