/* A driver that ends its process. AT is constructor or destructor. */
#include <stdlib.h>

__attribute__((AT)) static void end(void) { abort(); }

void *clGetExtensionFunctionAddress(const char *name) { return NULL; }
