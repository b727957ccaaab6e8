/* Makes a NaN in memory whose kernel does not declare it as floats, or fills such memory with data that has no NaN.
 *
 *     kinds CASE X      element 300 of 1024 gets sqrt(X); the integers around it have the bits of NaNs */
#include "cl.h"

enum { COUNT = 1024, MOST_BYTES = 16 * COUNT };

static const char *SOURCE =
    "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
    "#define I ((int)get_global_id(0))\n"
    "#define VALUE sqrt(I == 300 ? x : I + 0.3f)\n"
    "typedef struct { float x, y; } Point;\n"
    "typedef struct { int parent; float mass; uint key; } Body;\n"
    "kernel void points(global Point *out, float x) { out[I].x = 1; out[I].y = VALUE; }\n"
    "kernel void bodies(global Body *out, float x) { out[I].parent = -1; out[I].mass = VALUE; out[I].key = 0x7fc00000; }\n"
    "kernel void bytes(global uchar *out, float x) { ((global float *)out)[I] = VALUE; }\n"
    "kernel void doubles(global void *out, float x) { ((global double *)out)[I] = sqrt(I == 300 ? x : I + 0.3); }\n"
    "kernel void sparse(global uchar *out, float x) { if (I == 300) ((global float *)out)[I] = VALUE; }\n"
    "kernel void halves(global uchar *out, float x) {\n"
    "    vstore_half(VALUE, I, (global half *)out);\n"
    "    if (I == 300 && x < 0) ((global ushort *)out)[I] = 0x7e00;\n"
    "}\n"
    "kernel void records(global void *out, float x) { ((global int4 *)out)[I] = (int4)(I, 7, I / 3, as_int(VALUE)); }\n"
    "kernel void lone(global void *out, float x) { ((global int *)out)[I] = I == 300 ? as_int(VALUE) : I; }\n"
    "kernel void integers(global void *out, float x) { ((global int *)out)[I] = I % 3 ? -I : INT_MAX; }\n"
    "kernel void largest(global void *out, float x) { ((global int *)out)[I] = INT_MAX; }\n"
    "kernel void largest_longs(global uchar *out, float x) { ((global long *)out)[I] = I % 2 ? LONG_MAX : 0; }\n"
    "kernel void grey(global uchar *out, float x) { for (int k = 0; k < 16; k++) out[16 * I + k] = I / 4 + k % 3; }\n"
    "kernel void colour(global uchar *out, float x) { vstore4((uchar4)(I / 400, 0, I / 4, 255), I, out); }\n";

int main(int argc, char **argv) {
    static char zeros[MOST_BYTES];
    Cl cl = cl_open();
    cl_kernel kernel = cl_kernel_of(cl_build(cl, SOURCE, NULL), argv[1]);
    cl_mem out = cl_buffer(cl, strcmp(argv[1], "bodies") ? MOST_BYTES : 12 * COUNT, zeros);
    float x = atof(argv[2]);
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, x);
    cl_launch(cl, kernel, COUNT);
    CHECK(clFinish(cl.queue));
}
