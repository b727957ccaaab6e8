/* Arguments that a forgiving driver lets pass. */
#include "cases.h"

static const char *source = SOURCE(
    typedef struct { float3 place; float mass; } Body;
    kernel void fill(global int *v) { v[get_global_id(0)] = 7; }
    kernel void cast(global const int *in, global int *out, int in_place) {
        (in_place ? (global int *)in : out)[get_global_id(0)] = 7;
    }
    kernel void scale(global float *v, float by) { v[get_global_id(0)] *= by; }
    typedef float real;
    kernel void shift(global real *v, real by) { v[get_global_id(0)] += by; }
    kernel void unpack(global float *v, float2 packed) { if (get_global_id(0) < as_int(packed.x)) v[0] = packed.y; }
    typedef struct { float a, b, c; } Settings;
    kernel void apply(global float *v, constant Settings *settings) { v[get_global_id(0)] = settings->a; }
    kernel void repeat(global float *v, int times) { v[get_global_id(0)] *= times; }
    kernel void tint(global float *v, float4 colour) { v[get_global_id(0)] = colour.x; }
    kernel void weigh(global Body *bodies, int n) { if (get_global_id(0) < n) bodies[get_global_id(0)].mass = 1; }
    kernel void move(global float3 *places, int n, int is_on) {
        int i = get_global_id(0);
        if (i < n) places[i * is_on] += 1;
    }
    kernel void sample(read_only image2d_t in, global float *out) {
        out[get_global_id(0)] = read_imagef(in, (int2)(get_global_id(0), 0)).x;
    }
    kernel void address(global const int *in, global int *out) { out[0] = (size_t)in; });

static void read_only(void) {
    launch(one, KERNEL("fill", MEM(zeros_with(bug ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE, BYTES))), N, NULL);
}

static void cast_away_const(void) {
    launch(one, KERNEL("cast", MEM(zeros()), MEM(zeros()), INT(bug)), N, NULL);
}

static void int_for_float(void) {
    float by = 3;
    launch(one, bug ? KERNEL("scale", MEM(zeros()), INT(3)) : KERNEL("scale", MEM(zeros()), VALUE(by)), N, NULL);
}

/* The other two launches are healthy: an int that is packed into floats, and one struct in a larger buffer. */
static void int_for_real(void) {
    float by = 3;
    cl_int2 packed = {{N, 0}};
    launch(one, bug ? KERNEL("shift", MEM(zeros()), INT(3)) : KERNEL("shift", MEM(zeros()), VALUE(by)), N, NULL);
    launch(one, KERNEL("unpack", MEM(zeros()), VALUE(packed)), 1, NULL);
    launch(one, KERNEL("apply", MEM(zeros()), MEM(zeros())), N, NULL);
}

static void float_for_int(void) {
    float times = 3;
    launch(one, bug ? KERNEL("repeat", MEM(zeros()), VALUE(times)) : KERNEL("repeat", MEM(zeros()), INT(3)), N, NULL);
}

/* The twin sets only the lane that its kernel uses, and the others hold whatever was there. */
static void vector(void) {
    cl_int4 colour = {{3, 22101, 0, 5}};
    if (!bug) memcpy(&colour, &(float){3}, 4);
    launch(one, KERNEL("tint", MEM(zeros()), VALUE(colour)), N, NULL);
}

/* Four floats for each on the host, and 32 bytes on the device. The kernel keeps within the smaller size. */
static void packed_struct(void) {
    launch(one, KERNEL("weigh", MEM(zeros_with(0, 5 * (bug ? 16 : 32))), INT(2)), 5, NULL);
}

/* 48 padded vectors are as large as 64 packed ones. */
static void packed_vectors(void) {
    launch(one, KERNEL("move", MEM(zeros_with(0, 48 * 16)), INT(bug ? 64 : 48), INT(0)), 64, NULL);
}

static void image_function(void) {
    launch(one, KERNEL("sample", MEM(image_of(bug ? CL_UNSIGNED_INT8 : CL_UNORM_INT8)), MEM(zeros())), N, NULL);
}

/* Older compilers refuse such a parameter, so it is no part of `all`. */
static void pointer_in_struct(void) {
    struct { int *data; long count; } view = {bug ? host : svm_zeros(), N};
    const char *text = SOURCE(
        typedef struct { global int *data; long count; } View;
        kernel void measure(View view, global int *out) { out[0] = view.count; });
    program = MADE(clCreateProgramWithSource(cl.context, 1, &text, NULL, &status));
    if (clBuildProgram(program, 1, &cl.device, "-cl-std=CL3.0", NULL, NULL)) exit(77);
    launch(one, KERNEL("measure", VALUE(view), MEM(zeros())), 1, NULL);
}

static void freed_pointer(void) {
    int *memory = svm_zeros();
    cl_kernel kernel = KERNEL("address", SVM(memory), MEM(zeros()));
    if (bug) clSVMFree(cl.context, memory);
    launch(one, kernel, 1, NULL);
}

MAIN(source, CASE(read_only), CASE(cast_away_const), CASE(int_for_float), CASE(float_for_int), CASE(vector),
     CASE(packed_struct), CASE(packed_vectors), CASE(image_function), CASE(freed_pointer), CASE(int_for_real),
     {"pointer_in_struct", pointer_in_struct, .is_apart = 1})
