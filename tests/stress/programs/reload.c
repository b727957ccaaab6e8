/* reload LIBRARY FUNCTION: loads a driver, asks it one number and unloads it, five times. Each time the place where it
 * was is taken first, so that it comes back at another. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    for (int round = 0; round < 5; round++) {
        void *library = dlopen(argv[1], RTLD_NOW), *function = library ? dlsym(library, argv[2]) : NULL;
        if (!function) return puts(dlerror()), 1;
        int number = -1, status = argv[2][1] == 'l' ? ((int (*)(int, void *, int *))function)(0, NULL, &number)
                                                    : ((int (*)(int *))function)(&number);
        printf("%d %d %d\n", status, number, dlclose(library));
        for (int block = 0; block < 64; block++) mmap(NULL, 1 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    return 0;
}
