/* Exports CUDA memory, and prints each result. It runs on the stand-in driver and on a real one. */
#include <gputap.h>
#include <pthread.h>

#define SHOW(label, call) printf("%s %d\n", label, call)

int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(void **, int);
int cuCtxSetCurrent(void *);
int cuCtxGetCurrent(void **);
int cuMemAlloc_v2(uint64_t *, size_t);
int cuMemcpyHtoD_v2(uint64_t, const void *, size_t);
int cuStreamCreate(void **, unsigned);
int cuMemsetD32Async(uint64_t, unsigned, size_t, void *);

enum { COUNT = 2100 * 2000, NON_BLOCKING = 1 };
static unsigned values[COUNT];

static void *export_with_no_context(void *address) {
    void *current;
    SHOW("thread", gputap_export_cuda(address, 2, 1, 4, "thread.dump"));
    GPUTAP_CHECK_CU(cuCtxGetCurrent(&current));
    SHOW("context left", current != NULL);
    return NULL;
}

int main(void) {
    void *context, *stream;
    uint64_t large, small;
    GPUTAP_CHECK_CU(cuInit(0));
    GPUTAP_CHECK_CU(cuDevicePrimaryCtxRetain(&context, 0));
    GPUTAP_CHECK_CU(cuCtxSetCurrent(context));
    GPUTAP_CHECK_CU(cuMemAlloc_v2(&large, sizeof values));
    GPUTAP_CHECK_CU(cuMemAlloc_v2(&small, 512));
    for (unsigned at = 0; at < COUNT; at++) values[at] = 3 * at;
    GPUTAP_CHECK_CU(cuMemcpyHtoD_v2(large, values, sizeof values));

    SHOW("large", gputap_export_cuda(large, 2100, 2000, 4, "large.dump"));
    SHOW("tail", gputap_export_cuda(large + sizeof values - 8, 2, 1, 4, "tail.dump"));
    SHOW("past the end", gputap_export_cuda(small + 4, 128, 1, 4, "bad.dump"));
    SHOW("host", gputap_export_cuda(values, 1, 1, 4, "bad.dump"));

    /* Nothing but the export waits for this stream. */
    GPUTAP_CHECK_CU(cuStreamCreate(&stream, NON_BLOCKING));
    GPUTAP_CHECK_CU(cuMemsetD32Async(small, 7, 128, stream));
    pthread_t thread;
    return pthread_create(&thread, NULL, export_with_no_context, (void *)small) || pthread_join(thread, NULL);
}
