/* Reaches the loader through dlsym alone. */
#include <dlfcn.h>

int main(void) {
    unsigned count;
    return ((int (*)(unsigned, void *, unsigned *))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clGetPlatformIDs"))(0, 0, &count);
}
