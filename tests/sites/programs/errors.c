/* Makes errors in the way that its argument names. With none, it makes the same calls correctly. */
#include "cl.h"
#include <pthread.h>
#include <ucontext.h>

static Cl cl;
static size_t bytes;
static volatile int made;

static inline __attribute__((always_inline)) void inlined(void) {
    made += !!clCreateBuffer(cl.context, 0, bytes, NULL, NULL); // @inlined
}

__attribute__((noinline)) void *allocate(void *unused) {
    made += !!clCreateBuffer(cl.context, 0, bytes, NULL, NULL); // @allocate
    return unused;
}

static void coroutine(void) { allocate(NULL); }

int main(int count, char **words) {
    const char *way = count > 1 ? words[1] : "correct";
    cl = cl_open();
    bytes = count > 1 ? 0 : 64;
    printf("before\n");
    if (!strcmp(way, "repeat")) {
        for (int round = 0; round < 50; round++) inlined();
        for (int round = 0; round < 50; round++) inlined();
        allocate(NULL);
    } else if (!strcmp(way, "thread")) {
        pthread_t thread;
        pthread_create(&thread, NULL, allocate, NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(way, "coroutine")) {
        static ucontext_t outer, inner;
        getcontext(&inner);
        inner.uc_stack = (stack_t){.ss_sp = malloc(1 << 18), .ss_size = 1 << 18};
        inner.uc_link = &outer;
        makecontext(&inner, coroutine, 0);
        swapcontext(&outer, &inner);
    } else {
        allocate(NULL);
    }
    printf("after\n");
}
