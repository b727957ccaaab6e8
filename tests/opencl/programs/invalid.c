/* NaNs and infinities, and what must not be taken for their birth. Each situation prints the finding that it expects. */
#include "expect.h"
#include <malloc.h>
#include <math.h>

enum { COUNT = 100003 };

static const char *SOURCE =
    "kernel void root(global float *in, global float *out, float shift) {"
    "    out[get_global_id(0)] = sqrt(in[get_global_id(0)] + shift);"
    "}"
    "kernel void copy(global const float *in, global float *out) { out[get_global_id(0)] = in[get_global_id(0)]; }"
    "kernel void poke(global uchar *data, uint at, uint size, ulong bits) {"
    "    for (uint i = 0; i < size; i++) data[at * size + i] = bits >> 8 * i;"
    "}"
    "kernel void paint(write_only image2d_t image, float zero) {"
    "    int x = get_global_id(0), y = get_global_id(1);"
    "    write_imagef(image, (int2)(x, y), (float4)(1, 2, x == 3 && y == 2 ? zero / zero : 3, 4));"
    "}";

static Cl cl;
static cl_program program;

static void finding(const char *kind, int launch, int arg, int element, int count, const char *origin) {
    printf("{\"kind\":\"%s\",\"launch\":%d,\"arg\":%d,\"element\":%d,\"count\":%d,\"origin\":\"%s\"}\n", kind, launch, arg,
           element, count, origin);
}

/* Holds `value`, but `odd` in element `at`. */
static cl_mem floats(float value, int at, float odd) {
    static float data[COUNT];
    for (int i = 0; i < COUNT; i++) data[i] = i == at ? odd : value;
    return cl_buffer(cl, sizeof data, data);
}

static void run(const char *name, cl_mem in, cl_mem out, float shift, size_t count) {
    cl_kernel kernel = cl_kernel_of(program, name);
    SET_ARG(kernel, 0, in), SET_ARG(kernel, 1, out);
    if (!strcmp(name, "root")) SET_ARG(kernel, 2, shift);
    cl_launch(cl, kernel, count);
}

/* The third launch takes the root of -1, in the last block of the buffer, and the fourth spreads it. */
static void born(void) {
    cl_mem in = floats(4, COUNT - 1, 1), out = floats(0, 0, 0);
    for (int shift = 0; shift < 3; shift++) run("root", in, out, -shift, COUNT), CHECK(clFinish(cl.queue));
    run("copy", out, in, 0, COUNT);
    finding("nan", 3, 1, COUNT - 1, 1, "born");
}

/* The guilty buffer is overwritten before anything has run. */
static void overwritten(void) {
    cl_mem in = floats(4, 7, -1), out = floats(0, 0, 0);
    cl_event start = MADE(clCreateUserEvent(cl.context, &status));
    CHECK(clEnqueueBarrierWithWaitList(cl.queue, 1, &start, NULL));
    run("root", in, out, 0, COUNT);
    run("root", in, out, 1, COUNT);
    CHECK(clSetUserEventStatus(start, CL_COMPLETE));
    finding("nan", 1, 1, 7, 1, "born");
}

/* An upload brings it into a buffer that had been found clean, and that is not declared const. */
static void inherited(void) {
    cl_mem in = floats(4, 0, 4), out = floats(0, 0, 0);
    for (int i = 0; i < 2; i++) run("root", in, out, 0, COUNT), CHECK(clFinish(cl.queue));
    CHECK(clEnqueueWriteBuffer(cl.queue, in, CL_TRUE, 4 * 500, 4, &(float){NAN}, 0, NULL, NULL));
    run("root", in, out, 0, COUNT);
    finding("nan", 3, 1, 500, 1, "inherited");
}

/* The output is full of old NaNs. The launches overwrite a part, and the third puts a new one where none was left. */
static void among_stale(void) {
    cl_mem in = floats(4, 9, 0), out = floats(NAN, 0, NAN);
    run("root", in, out, 0, 1000);
    run("copy", in, out, 0, 2000);
    run("root", in, out, -1, 3000);
    finding("nan", 3, 1, 9, 1, "born");
}

/* On a CPU the fresh output is all ones, which are NaNs too. The launch computes one in the place of another. */
static void among_garbage(void) {
    mallopt(M_PERTURB, 0x100);
    run("root", floats(4, 37, -1), cl_buffer(cl, 4000, NULL), 0, 100);
    finding("nan", 1, 1, 37, 1, "born");
}

/* Old NaNs that stay or go, an infinite mask that is only read, and integers that look like NaNs. */
static void clean(void) {
    cl_mem out = floats(NAN, 0, NAN), in = floats(4, COUNT - 1, -INFINITY);
    for (int i = 1; i <= 3; i++) run("copy", in, out, 0, 1000 * i);
    cl_kernel poke = cl_kernel_of(program, "poke");
    SET_ARG(poke, 0, in), SET_ARG(poke, 1, (cl_uint){0}), SET_ARG(poke, 2, (cl_uint){8}), SET_ARG(poke, 3, (cl_ulong){-1});
    cl_launch(cl, poke, 1);
}

static void image(void) {
    cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, 5, 4};
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_mem image = MADE(clCreateImage(cl.context, CL_MEM_COPY_HOST_PTR, &format, &desc, (float[80]){0}, &status));
    cl_kernel kernel = cl_kernel_of(program, "paint");
    SET_ARG(kernel, 0, image), SET_ARG(kernel, 1, (float){0});
    CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 2, NULL, (size_t[]){5, 4}, NULL, 0, NULL, NULL));
    finding("nan", 1, 0, 2 * 5 + 3, 1, "born");
}

/* An SVM pointer that is not aligned to a block. */
static void unaligned(void) {
    float *shared = clSVMAlloc(cl.context, CL_MEM_READ_WRITE, COUNT * 4 + 4, 0);
    CHECK(clEnqueueSVMMemFill(cl.queue, shared, &(float){0}, 4, COUNT * 4 + 4, 0, NULL, NULL));
    cl_kernel kernel = cl_kernel_of(program, "root");
    cl_mem in = floats(-1, 0, 1);
    SET_ARG(kernel, 0, in), SET_ARG(kernel, 2, (float){0});
    CHECK(clSetKernelArgSVMPointer(kernel, 1, shared + 1));
    cl_launch(cl, kernel, COUNT);
    finding("nan", 1, 1, 1, COUNT - 1, "born");
}

/* The NaN is the third number from the end. */
static void nan_at(size_t at) {
    size_t bytes = (at + 3) * 4;
    cl_mem in = floats(-1, 0, -1), out = cl_buffer(cl, bytes, NULL);
    CHECK(clEnqueueFillBuffer(cl.queue, out, &(float){0}, 4, 0, bytes, 0, NULL, NULL));
    const char *source = "kernel void far(global const float *in, global float *out, ulong at) { out[at] = sqrt(*in); }";
    cl_kernel kernel = cl_kernel_of(cl_build(cl, source, NULL), "far");
    SET_ARG(kernel, 0, in), SET_ARG(kernel, 1, out), SET_ARG(kernel, 2, at);
    cl_launch(cl, kernel, 1);
    finding("nan", 1, 1, at, 1, "born");
}

/* A CPU's share of this is more rounds than Mesa lets a loop make. */
static void large(void) { nan_at((1 << 24) + 77); }

/* Our own kernel takes a buffer of over 2 GiB in parts. The NaN is in the second. */
static void huge(void) { nan_at((1 << 29) + 77); }

/* poke SIZE (INDEX BITS)...: a launch for each pair, which writes one number. A type rule says what it is. */
static void poke(char **argv) {
    cl_kernel kernel = cl_kernel_of(program, "poke");
    cl_mem buffer = cl_buffer(cl, 1 << 18, calloc(1 << 18, 1));
    SET_ARG(kernel, 0, buffer), SET_ARG(kernel, 2, (cl_uint){atoi(*argv)});
    for (argv++; *argv; argv += 2) {
        SET_ARG(kernel, 1, (cl_uint){atoi(argv[0])}), SET_ARG(kernel, 3, (cl_ulong){strtoull(argv[1], NULL, 16)});
        cl_launch(cl, kernel, 1);
    }
}

static int choose(char **argv) {
    SITUATION(born);
    SITUATION(overwritten);
    SITUATION(inherited);
    SITUATION(among_stale);
    SITUATION(among_garbage);
    SITUATION(clean);
    SITUATION(large);
    SITUATION(huge);
    SITUATION(image);
    SITUATION(unaligned);
    return strcmp(argv[1], "poke") ? 2 : (poke(argv + 2), 0);
}

int main(int argc, char **argv) {
    cl = cl_open(), program = cl_build(cl, SOURCE, NULL);
    int status = choose(argv);
    CHECK(clFinish(cl.queue));
    return status;
}
