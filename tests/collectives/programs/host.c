/* Says which of NCCL's symbols it can see, after it has run each of the plugins that its arguments name. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((weak)) int ncclAllReduce();

int main(int count, char **arguments) {
    for (int at = 1; at < count; at++) {
        void *plugin = dlopen(arguments[at], RTLD_NOW | RTLD_LOCAL);
        printf("work: %d\n", ((int (*)(void))dlsym(plugin, "work"))());
        printf("found: %d, absent: %d\n", !!dlsym(plugin, "ncclAllReduce"), !dlsym(plugin, "ncclGather") && dlerror());
        unlink("all");
    }
    printf("weak: %d, global: %d\n", !!ncclAllReduce, !!dlsym(RTLD_DEFAULT, "ncclAllReduce") || !dlerror());
}
