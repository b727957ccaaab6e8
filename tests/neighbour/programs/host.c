/* host LIBRARY [deep]: runs `work` from a plug-in, which with RTLD_DEEPBIND prefers its own loader to any preload. */
#define _GNU_SOURCE
#include <dlfcn.h>

int main(int count, char **words) {
    void *library = dlopen(words[1], RTLD_NOW | (count > 2 ? RTLD_DEEPBIND : 0));
    return ((int (*)(int))dlsym(library, "work"))(0);
}
