/* Loads a tool as NVTX does, and makes errors inside ranges and outside. */
#include "cl.h"
#include "nvtx.h"
#include <dlfcn.h>
#include <wchar.h>

int main(void) {
    const char *tool = getenv("NVTX_INJECTION64_PATH");
    printf("tool: %s\n", tool ? tool : "none");
    void *library = tool ? dlopen(tool, RTLD_LAZY) : NULL;
    if (!library) return 0;
    if (!((int (*)(void *))dlsym(library, "InitializeInjectionNvtx2"))(export_table)) return 1;
    Event event = {3, sizeof event, {0}, 3};
    event.message = CALL(void *, DOMAINS, 10, NULL, "registered");
    CALL(int, CORE, 9, "step 1");
    CALL(int, CORE, 9, "over");
    CALL(int, CORE, 11);
    CALL(int, CORE, 10, L"wïde");
    CALL(int, DOMAINS, 4, NULL, &event);
    clFinish(NULL);
    CALL(int, DOMAINS, 5, NULL);
    for (int surplus = 0; surplus < 4; surplus++) CALL(int, CORE, 11);
    clFlush(NULL);

    struct { size_t id, length; void **functions; } segment = {0, SIZE, functions[PAYLOADS]};
    struct { uint16_t version, size, id, compatibility; size_t count; void *segments, *unused[2]; } extension =
        {3, sizeof extension, PAYLOADS, 0x104, 1, &segment};
    if (!((int (*)(void *))dlsym(library, "InitializeInjectionNvtxExtension"))(&extension)) return 1;
    void *nccl = CALL(void *, DOMAINS, 12, "NCCL"), *other = CALL(void *, DOMAINS, 13, L"other");
    /* Each domain has its own stack, so ranges need not end in the order that they began. */
    CALL(int, DOMAINS, 4, nccl, &event);
    CALL(int, CORE, 9, "step 2");
    CALL(int, PAYLOADS, 3, other, NULL, 0);
    CALL(int, PAYLOADS, 4, nccl, NULL, 0);
    clRetainKernel(NULL);
    CALL(int, CORE, 11);
    CALL(int, DOMAINS, 5, other);
    /* Deeper than any limit, and back. */
    CALL(int, CORE, 9, "step 3");
    for (int depth = 0; depth < 1000; depth++) CALL(int, DOMAINS, 4, nccl, &event);
    for (int depth = 0; depth < 1000; depth++) CALL(int, PAYLOADS, 4, nccl, NULL, 0);
    clRetainProgram(NULL);
}
