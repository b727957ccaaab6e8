/* One situation with unified shared memory: usm SITUATION KIND [bug]. Arrays have 64 floats. */
#include "usm.h"
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

enum { COUNT = 64, BYTES = 4 * COUNT };

static const char SOURCE[] =
    "#define I get_global_id(0)\n"
    "typedef struct { int unused; global float *in, *out; } Captures;\n"
    "kernel void root(global const float *in, global float *out) { out[I] = sqrt(in[I]); }\n"
    "kernel void lambda(Captures captures) { captures.out[I] = sqrt(captures.in[I]); }\n"
    "kernel void through(global const float *in, global const ulong *table) { ((global float *)table[1])[I] = sqrt(in[I]); }\n"
    "kernel void scribble(global const float *in, global float *out) { ((global float *)in)[I] = out[I]; }\n"
    "kernel void store(global ulong *table, global float *out) { table[1] = (ulong)out; }\n";

static Cl cl;
static cl_program program;
static const char *kind;
static int bug;
static float *in, *out;

static cl_kernel kernel_with(const char *name, const void *first, const void *second) {
    cl_kernel kernel = cl_kernel_of(program, name);
    usm_set_arg(cl, kernel, 0, first), usm_set_arg(cl, kernel, 1, second);
    return kernel;
}

/* As SYCL does for every kernel. */
static cl_kernel with_indirect_access(cl_kernel kernel) {
    for (int at = 0; at < 3; at++)
        CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL + at, 4, &(cl_bool){CL_TRUE}));
    return kernel;
}

static void run(cl_kernel kernel, size_t items) {
    cl_launch(cl, kernel, items);
    CHECK(clReleaseKernel(kernel));
}

static void as_argument(void) { run(with_indirect_access(kernel_with("root", in, out)), COUNT); }

static void in_struct(void) {
    struct { int unused; float *in, *out; } captures = {0, in, out};
    cl_kernel kernel = with_indirect_access(cl_kernel_of(program, "lambda"));
    SET_ARG(kernel, 0, captures);
    run(kernel, COUNT);
}

/* The host writes it in place where it may. */
static void *table_of_out(void) {
    void *entries[2] = {NULL, out}, *table = usm_allocate(cl, kind, sizeof entries);
    if (strcmp(kind, "device")) memcpy(table, entries, sizeof entries);
    else usm_copy(cl, CL_TRUE, table, entries, sizeof entries);
    return table;
}

static void listed(void) {
    void *table = table_of_out();
    cl_kernel kernel = kernel_with("through", in, table);
    CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL, sizeof out, &out));
    run(kernel, COUNT), usm_free(cl, table);
}

static void indirect(void) {
    void *table = table_of_out();
    run(with_indirect_access(kernel_with("through", in, table)), COUNT), usm_free(cl, table);
}

static void stored_by_kernel(void) {
    void *table = usm_allocate(cl, kind, 16);
    run(kernel_with("store", table, out), 1);
    run(with_indirect_access(kernel_with("through", in, table)), COUNT), usm_free(cl, table);
}

/* They have the bits of NaNs. */
static void largest_integers(void) {
    char back[BYTES];
    usm_fill(cl, out, &(int){INT32_MAX}, BYTES), usm_copy(cl, CL_TRUE, back, out, BYTES);
    CHECK(USM(cl, clEnqueueMemFillINTEL)(cl.queue, out, &(int64_t){INT64_MAX}, 8, BYTES, 0, NULL, NULL));
    usm_copy(cl, CL_TRUE, back, out, BYTES), usm_fill(cl, out, &(float){0}, BYTES);
    as_argument();
}

/* oneMKL does this to a CPU's device memory. */
static void written_by_host(void) {
    run(kernel_with("root", out, in), COUNT);
    CHECK(clFinish(cl.queue));
    for (int at = 0; at < COUNT; at++) in[at] = bug && at == 37 ? NAN : at * at;
    as_argument();
}

/* The result goes through a migration, a copy, and the host's unified shared memory. */
static void moved(void) {
    float *other = usm_allocate(cl, "shared", BYTES), *staging = usm_allocate(cl, "host", BYTES);
    CHECK(USM(cl, clEnqueueMigrateMemINTEL)(cl.queue, other, BYTES, CL_MIGRATE_MEM_OBJECT_HOST, 0, NULL, NULL));
    run(kernel_with("root", in, other), COUNT);
    usm_copy(cl, CL_FALSE, staging, other, BYTES), usm_copy(cl, CL_TRUE, out, staging, BYTES);
    usm_free(cl, other), usm_free(cl, staging);
}

static void *open_soon(void *gate) {
    usleep(200000);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    return NULL;
}

/* Only the blocking free tells the host that the launch is done. */
static void freed_behind_launch(void) {
    cl_event gate = MADE(clCreateUserEvent(cl.context, &status));
    cl_kernel kernel = kernel_with("root", in, out);
    CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, &(size_t){COUNT}, NULL, 1, &gate, NULL));
    CHECK(clFlush(cl.queue));
    pthread_t opener;
    pthread_create(&opener, NULL, open_soon, gate);
    usm_free(cl, in), in = NULL;
    printf("after the free %g\n", out[9]);
    pthread_join(opener, NULL);
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseEvent(gate));
}

/* The launch has long run, so the bug harms nothing. */
static void freed_without_wait(void) {
    as_argument();
    CHECK(bug ? clFlush(cl.queue) : clFinish(cl.queue));
    for (volatile float *last = out + COUNT - 1; *last == 0;) usleep(1000);
    usleep(100000);
    CHECK(USM(cl, clMemFreeINTEL)(cl.context, in));
    in = NULL;
}

static void two_queues(void) {
    Cl other = cl;
    other.queue = MADE(clCreateCommandQueue(cl.context, cl.device, 0, &status));
    as_argument();
    CHECK(bug ? clFlush(cl.queue) : clFinish(cl.queue));
    usm_fill(other, in, &(float){1}, BYTES);
    CHECK(clFinish(other.queue));
    CHECK(clReleaseCommandQueue(other.queue));
}

/* Prints the driver's answers around an allocation, and its codes for bad calls. */
static void queries(void) {
    const int offsets[] = {0, 100, BYTES - 1, BYTES, -1};
    for (int at = 0; at < 5; at++) {
        char *pointer = (char *)in + offsets[at], *base = NULL;
        size_t size = 0;
        cl_uint type = 0;
        __auto_type ask = USM(cl, clGetMemAllocInfoINTEL);
        int code = ask(cl.context, pointer, CL_MEM_ALLOC_BASE_PTR_INTEL, sizeof base, &base, NULL);
        code |= ask(cl.context, pointer, CL_MEM_ALLOC_SIZE_INTEL, sizeof size, &size, NULL);
        code |= ask(cl.context, pointer, CL_MEM_ALLOC_TYPE_INTEL, sizeof type, &type, NULL);
        /* Beside it there may be another allocation. */
        if (base == (char *)in) printf("at %d: code %d, %zu bytes of type %#x\n", offsets[at], code, size, type);
        else printf("at %d: %s\n", offsets[at], base && base != (char *)out ? "in an unknown allocation" : "outside");
    }
    cl_int empty, askew;
    USM(cl, clDeviceMemAllocINTEL)(cl.context, cl.device, NULL, 0, 0, &empty);
    USM(cl, clHostMemAllocINTEL)(cl.context, NULL, BYTES, 3, &askew);
    printf("codes %d %d %d\n", empty, askew, USM(cl, clMemFreeINTEL)(cl.context, NULL));
}

static void const_cast_away(void) { run(kernel_with(bug ? "scribble" : "root", in, out), COUNT); }

static void copied_past_end(void) {
    usm_copy(cl, CL_TRUE, out + 1, (float[COUNT]){0}, BYTES);
    as_argument();
}

int main(int argc, char **argv) {
#define SITUATION(name) {#name, name}
    const struct { const char *name; void (*run)(void); } situations[] = {
        SITUATION(as_argument), SITUATION(in_struct), SITUATION(listed), SITUATION(indirect), SITUATION(stored_by_kernel),
        SITUATION(written_by_host), SITUATION(moved), SITUATION(freed_behind_launch), SITUATION(freed_without_wait),
        SITUATION(two_queues), SITUATION(queries), SITUATION(copied_past_end), SITUATION(const_cast_away),
        SITUATION(largest_integers),
    };
    kind = argv[2], bug = argc > 3;
    cl = cl_open();
    /* OpenCL C 1.2 allows no pointer in a struct that is passed by value. */
    program = cl_build(cl, SOURCE, "-cl-kernel-arg-info -cl-std=CL3.0");
    /* Element i is the square of i, and with the bug element 37 is negative. */
    float values[COUNT];
    for (int at = 0; at < COUNT; at++) values[at] = bug && at == 37 ? -1 : at * at;
    in = usm_allocate(cl, kind, BYTES), out = usm_allocate(cl, kind, BYTES);
    usm_copy(cl, CL_TRUE, in, values, BYTES), usm_fill(cl, out, &(float){0}, BYTES);
    CHECK(clFinish(cl.queue));

    for (size_t at = 0; at < sizeof situations / sizeof *situations; at++)
        if (!strcmp(argv[1], situations[at].name)) situations[at].run();

    usm_copy(cl, CL_TRUE, values, out, BYTES);
    printf("roots %g %g\n", values[36], fabsf(values[37]));
    if (in) usm_free(cl, in);
    usm_free(cl, out);
    CHECK(clReleaseProgram(program));
    cl_close(cl);
}
