/* Another tool's preload, which wraps a driver function, the allocator and dlsym in the usual ways. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

void *malloc(size_t bytes) {
    static void *(*next)(size_t);
    if (!next) next = dlsym(RTLD_NEXT, "malloc");
    return next(bytes);
}

int clFinish(void *queue) {
    puts("other saw clFinish");
    return ((int (*)(void *))dlsym(RTLD_NEXT, "clFinish"))(queue);
}

#ifdef WRAPS_DLSYM
#ifdef __aarch64__
#define FIRST_GLIBC "GLIBC_2.17"
#else
#define FIRST_GLIBC "GLIBC_2.2.5"
#endif

static int (*get_platforms)(unsigned, void *, unsigned *);

static int wrap_get_platforms(unsigned room, void *platforms, unsigned *count) {
    puts("other saw dlsym");
    return get_platforms(room, platforms, count);
}

static void *wrap_dlsym(void *handle, const char *name) {
    void *(*next)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
    void *found = next(handle, name);
    if (get_platforms || strcmp(name, "clGetPlatformIDs")) return found;
    get_platforms = found;
    return wrap_get_platforms;
}
void *dlsym(void *, const char *) __attribute__((alias("wrap_dlsym")));
#endif
