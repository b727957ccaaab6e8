/* The lock of a framework that calls the driver while it holds it. */
#include "cl.h"
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int locked, awaited;

void fail_under_lock(void) {
    pthread_mutex_lock(&lock);
    for (locked = 1; !awaited;) sched_yield();
    clFinish(NULL); // @locked
    pthread_mutex_unlock(&lock);
}

int wait_for_lock(void) {
    if (!locked) return 0;
    awaited = 1;
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    return 1;
}
