/* calls write|call COUNT THREADS: the time of a 64-byte write, or of setting a buffer as a kernel's argument. */
#include "cl.h"
#include <fcntl.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

static long count;
static int writes;
static pthread_barrier_t ready;

typedef struct {
    pthread_t thread;
    cl_kernel kernel;
    cl_mem buffer;
    double ns, processor_ns;
} Worker;

static double ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static void *work(void *argument) {
    Worker *worker = argument;
    int file = open("written", O_WRONLY | O_CREAT | O_APPEND, 0600);
    char line[64] = {0};
    pthread_barrier_wait(&ready);
    double start = ns(CLOCK_MONOTONIC), processor_start = ns(CLOCK_THREAD_CPUTIME_ID);
    for (long round = 0; round < count; round++) {
        if (writes) CHECK(write(file, line, sizeof line) != sizeof line);
        else SET_ARG(worker->kernel, 0, worker->buffer);
    }
    worker->ns = (ns(CLOCK_MONOTONIC) - start) / count;
    worker->processor_ns = (ns(CLOCK_THREAD_CPUTIME_ID) - processor_start) / count;
    return NULL;
}

int main(int words, char **word) {
    if (words != 4) return 2;
    writes = !strcmp(word[1], "write");
    count = atol(word[2]);
    int threads = atoi(word[3]);
    Cl cl = cl_open();
    cl_program program = cl_build(cl, "kernel void clear(global float *data) { data[0] = 0; }", NULL);
    Worker workers[threads];
    pthread_barrier_init(&ready, NULL, threads);
    for (Worker *worker = workers; worker < workers + threads; worker++) {
        *worker = (Worker){.kernel = cl_kernel_of(program, "clear"), .buffer = cl_buffer(cl, 64, NULL)};
        CHECK(pthread_create(&worker->thread, NULL, work, worker));
    }
    double mean = 0, processor_mean = 0;
    for (Worker *worker = workers; worker < workers + threads; worker++) {
        pthread_join(worker->thread, NULL);
        mean += worker->ns / threads;
        processor_mean += worker->processor_ns / threads;
    }
    printf("%f ns\n%f ns of processor\n", mean, processor_mean);
}
