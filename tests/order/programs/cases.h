/* What the programs share. Usage: PROGRAM CASE ok|bug, where CASE may be `all`. */
#pragma once
#include "cl.h"
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

enum { N = 64, BYTES = N * sizeof(int) };
#define SOURCE(...) #__VA_ARGS__

static Cl cl;
static cl_program program;
/* Each case gets new ones. */
static cl_command_queue one, two;
static int bug;
static int host[N] __attribute__((unused));

typedef struct { size_t size; const void *value; } Arg;
#define MEM(memory) {sizeof(cl_mem), &(cl_mem){memory}}
#define INT(number) {sizeof(int), &(int){number}}
#define SVM(pointer) {0, pointer}
#define VALUE(variable) {sizeof(variable), &(variable)}
/* A new kernel object with these arguments. */
#define KERNEL(name, ...) kernel_with(name, (Arg[]){__VA_ARGS__}, sizeof((Arg[]){__VA_ARGS__}) / sizeof(Arg))

static inline cl_kernel kernel_with(const char *name, const Arg *args, size_t count) {
    cl_kernel kernel = cl_kernel_of(program, name);
    for (cl_uint at = 0; at < count; at++) {
        Arg arg = args[at];
        CHECK(arg.size ? clSetKernelArg(kernel, at, arg.size, arg.value) : clSetKernelArgSVMPointer(kernel, at, arg.value));
    }
    return kernel;
}

/* Returns the event. `after` may be NULL. It is a macro so that each use is a site of its own. One local size for all
 * keeps the driver from compiling a kernel again. */
#define launch(queue, kernel, items, after) ({ \
    cl_event first = (after), done; \
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){items}, &(size_t){1}, !!first, first ? &first : NULL, &done)); \
    CHECK(clFlush(queue)); \
    done; \
})

static inline cl_command_queue queue_with(cl_command_queue_properties properties) {
    return MADE(clCreateCommandQueue(cl.context, cl.device, properties, &status));
}

static inline cl_mem zeros_with(cl_mem_flags flags, size_t bytes) {
    static char nothing[4096];
    return MADE(clCreateBuffer(cl.context, flags | CL_MEM_COPY_HOST_PTR, bytes, nothing, &status));
}

static inline cl_mem zeros(void) { return zeros_with(CL_MEM_READ_WRITE, BYTES); }

static inline cl_mem image_of(cl_channel_type type) {
    cl_image_format format = {CL_RGBA, type};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = N, .image_height = 1};
    return MADE(clCreateImage(cl.context, CL_MEM_COPY_HOST_PTR, &format, &shape, (int[N]){0}, &status));
}

static inline int *svm_zeros(void) {
    int *memory = clSVMAlloc(cl.context, CL_MEM_READ_WRITE, BYTES, 0);
    CHECK(clEnqueueSVMMemFill(one, memory, &(int){0}, sizeof(int), BYTES, 0, NULL, NULL));
    CHECK(clFinish(one));
    return memory;
}

static inline void finish(void) {
    CHECK(clFinish(one));
    CHECK(clFinish(two));
}

static inline void on_thread(void *(*work)(void *), void *data) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, data);
    pthread_join(thread, NULL);
}

typedef struct { const char *name; void (*run)(void); int is_apart; } Case;
#define CASE(name) {#name, name}
#define MAIN(source, ...) \
    int main(int argc, char **argv) { return run_cases(argc, argv, source, (Case[]){__VA_ARGS__, {0}}); }

static inline int run_cases(int argc, char **argv, const char *source, const Case *cases) {
    if (argc != 3) return 2;
    alarm(120);
    bug = !strcmp(argv[2], "bug");
    cl = cl_open();
    program = cl_build(cl, source, NULL);
    int count = 0;
    for (; cases->name; cases++) {
        if ((cases->is_apart || strcmp(argv[1], "all")) && strcmp(argv[1], cases->name)) continue;
        one = queue_with(CL_QUEUE_PROFILING_ENABLE), two = queue_with(0);
        cases->run();
        finish();
        count++;
    }
    printf("%d cases\n", count);
    return count ? 0 : 2;
}
