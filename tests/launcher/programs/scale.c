/* Doubles 0..7 twice: 14 calls and 2 launches. Each argument changes that:
 *   error   one more call, which fails      nan    element 3 becomes NaN in launch 2
 *   crash   a segfault after the launches   thread one more call, from a second thread
 *   nan=N   as nan, but only in rank N */
#include "cl.h"
#include <pthread.h>

static const char *SOURCE =
    "kernel void scale(global float *data, float zero_at) {"
    "    int i = get_global_id(0);"
    "    data[i] = 2 * data[i] * ((i - zero_at) / (i - zero_at));"
    "}";

static int asked(char **argv, const char *word) {
    while (*++argv)
        if (!strcmp(*argv, word)) return 1;
    return 0;
}

static int nan_in_this_rank(char **argv) {
    const char *names[] = {"RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"};
    char word[32] = "nan";
    for (int i = 0; i < 3; i++)
        if (getenv(names[i])) snprintf(word, sizeof word, "nan=%s", getenv(names[i]));
    return asked(argv, word);
}

static void *flush(void *queue) {
    CHECK(clFlush(queue));
    return NULL;
}

int main(int argc, char **argv) {
    float data[8] = {0, 1, 2, 3, 4, 5, 6, 7}, nowhere = -1, second = nan_in_this_rank(argv) ? 3 : -1;
    Cl cl = cl_open();
    cl_kernel scale = cl_kernel_of(cl_build(cl, SOURCE, NULL), "scale");
    cl_mem buffer = cl_buffer(cl, sizeof data, data);
    SET_ARG(scale, 0, buffer);
    SET_ARG(scale, 1, nowhere);
    cl_launch(cl, scale, 8);
    SET_ARG(scale, 1, second);
    cl_launch(cl, scale, 8);
    cl_read(cl, buffer, sizeof data, data);
    if (asked(argv, "error")) clCreateBuffer(cl.context, CL_MEM_READ_WRITE, 0, NULL, NULL);
    if (asked(argv, "thread")) {
        pthread_t thread;
        pthread_create(&thread, NULL, flush, cl.queue);
        pthread_join(thread, NULL);
    }
    printf("%g\n", data[7]);
    fflush(stdout);
    if (asked(argv, "crash")) *(volatile int *)8 = 0;
    return 0;
}
