/* `ranges push NAME...` makes one launch inside a range of each name, and inside `solve` there.
 * `ranges start` makes one behind each kind of nvtxRangeStart, and one behind a range of another name. */
#include "cl.h"
#include "nvtx.h"
#include <dlfcn.h>
#include <string.h>
#include <wchar.h>

int main(int argc, char **argv) {
    void *tool = dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_LAZY);
    if (!((int (*)(void *))dlsym(tool, "InitializeInjectionNvtx2"))(export_table)) return 1;
    Cl cl = cl_open();
    cl_kernel idle = cl_kernel_of(cl_build(cl, "kernel void idle(void) {}", ""), "idle");
    for (int at = 2; at < argc; at++) {
        CALL(int, CORE, 9, argv[at]);
        CALL(int, CORE, 9, "solve");
        cl_launch(cl, idle, 1);
        CALL(int, CORE, 11);
        CALL(int, CORE, 11);
    }
    Event event = {3, sizeof event, {0}, 1, "frame"};
    for (int kind = 0; kind < 5 && !strcmp(argv[1], "start"); kind++) {
        if (kind == 0) CALL(uint64_t, CORE, 4, &event);
        if (kind == 1) CALL(uint64_t, CORE, 5, "frame");
        if (kind == 2) CALL(uint64_t, CORE, 6, L"frame");
        if (kind == 3) CALL(uint64_t, DOMAINS, 2, CALL(void *, DOMAINS, 12, "mine"), &event);
        if (kind == 4) CALL(uint64_t, CORE, 5, "other");
        cl_launch(cl, idle, 1);
    }
    CHECK(clFinish(cl.queue));
}
