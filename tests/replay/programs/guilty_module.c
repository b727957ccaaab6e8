/* Loads the stand-in's kernels from memory, in the way that its argument names, and divides 0 by 0 with one of them. */
#define CUDA
#include "../../both/programs/device.h"
#include <string.h>

int cuModuleLoadData(void **, const void *), cuLibraryGetModule(void **, void *);
int cuLibraryLoadData(void **, const void *, int *, void **, unsigned, int *, void **, unsigned);

enum { PADDING = 5 << 20, BINARY_IS_PRESERVED = 1 };
static char image[2 * PADDING];

int main(int argc, char **argv) {
    const char *way = argv[argc - 1];
    size_t length = fread(image, 1, PADDING - 1, fopen(getenv("KERNELS"), "r"));
    if (strcmp(way, "small")) memset(image + length, '\n', PADDING);
    open_device();
    if (!strcmp(way, "preserved")) {
        void *library;
        CHECK(cuLibraryLoadData(&library, image, NULL, NULL, 0, &(int){BINARY_IS_PRESERVED}, &(void *){image}, 1));
        CHECK(cuLibraryGetModule(&module, library));
    } else {
        CHECK(cuModuleLoadData(&module, image));
        memset(image, 0, sizeof image);
    }
    uint64_t in = allocate(4 * GROUP), out = allocate(4 * GROUP);
    fill(in, 0, 4 * GROUP), fill(out, 0, 4 * GROUP);
    Arg args[] = {{.value.word = in}, {.value.word = in}, {.value.word = out}, {.value.integer = 5}};
    launch("divide", "_Z6dividePKfS0_Pfi", 1, args, 4);
    wait_for_queue();
}
