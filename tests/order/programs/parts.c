/* Launches on a part of a buffer, and copies that meet in the host's memory. Each twin uses other bytes, or waits. */
#include "cases.h"

static const char *source = "#define HALF 32\n" SOURCE(
    typedef struct { int x, y; } Point;
    kernel void fill(global int *v) { v[get_global_id(0)] = 7; }
    kernel void half_of(global int *v) { int i = get_global_id(0); if (i < HALF) v[i] = 7; }
    kernel void stride(global int *v, int from, int to) {
        for (int i = from + get_global_id(0); i < to; i += get_global_size(0)) v[i] = 7;
    }
    kernel void from_slot(global const int *in, global int *out, int slot) {
        out[get_global_id(0)] = in[slot * HALF + get_global_id(0)];
    }
    kernel void tile(global const int *in, global int *out, int period) {
        int i = get_global_id(0), j = i % period;
        out[i] = in[j];
    }
    kernel void move_x(global Point *all) { global Point *p = &all[get_global_id(0)]; p->x += 1; }
    kernel void move_y(global Point *all) { global Point *p = all + get_global_id(0); p->y += 1; });

#define READ_HALF(queue, v, half) CHECK(clEnqueueReadBuffer(queue, v, CL_TRUE, (half) * BYTES / 2, BYTES / 2, host, 0, NULL, NULL))
#define WRITE_HALF(queue, v, half) CHECK(clEnqueueWriteBuffer(queue, v, CL_TRUE, (half) * BYTES / 2, BYTES / 2, host, 0, NULL, NULL))

static void oversized_buffer(void) {
    cl_mem v = zeros();
    launch(one, KERNEL("fill", MEM(v)), N / 2, NULL);
    READ_HALF(two, v, !bug);
}

static void work_offset(void) {
    cl_mem v = zeros();
    CHECK(clEnqueueNDRangeKernel(one, KERNEL("fill", MEM(v)), 1, &(size_t){N / 2}, &(size_t){N / 2}, &(size_t){1}, 0, NULL, NULL));
    READ_HALF(two, v, bug);
}

static void macro_bound(void) {
    cl_mem v = zeros();
    launch(one, KERNEL("half_of", MEM(v)), N, NULL);
    READ_HALF(two, v, !bug);
}

static void strides(void) {
    cl_mem v = zeros();
    launch(one, KERNEL("stride", MEM(v), INT(0), INT(N / 2 + bug)), N, NULL);
    launch(two, KERNEL("stride", MEM(v), INT(N / 2), INT(N)), N, NULL);
}

static void double_buffer(void) {
    cl_mem v = zeros();
    launch(one, KERNEL("from_slot", MEM(v), MEM(zeros()), INT(1)), N / 2, NULL);
    WRITE_HALF(two, v, bug);
}

static void short_table(void) {
    cl_mem v = zeros();
    launch(one, KERNEL("tile", MEM(v), MEM(zeros()), INT(N / 2)), N, NULL);
    if (bug) launch(two, KERNEL("fill", MEM(v)), N, NULL);
    else WRITE_HALF(two, v, 1);
}

static void members_through_pointers(void) {
    cl_mem v = zeros();
    launch(one, KERNEL("move_x", MEM(v)), N / 2, NULL);
    launch(two, KERNEL("move_y", MEM(v)), N / 2, NULL);
    if (bug) finish(), launch(one, KERNEL("fill", MEM(v)), N, NULL), READ_HALF(two, v, 0);
}

/* The program changes the half of its own memory that the kernel does not read. */
static void lent_halves(void) {
    static int lent[N];
    cl_mem v = MADE(clCreateBuffer(cl.context, CL_MEM_USE_HOST_PTR, BYTES, lent, &status));
    lent[bug ? 3 : N - 3] = 1;
    launch(one, KERNEL("from_slot", MEM(v), MEM(zeros()), INT(0)), N / 2, NULL);
}

static void staging(void) {
    cl_event read;
    CHECK(clEnqueueReadBuffer(one, zeros(), CL_FALSE, 0, BYTES, host, 0, NULL, &read));
    CHECK(clFlush(one));
    CHECK(clEnqueueWriteBuffer(two, zeros(), CL_FALSE, 0, BYTES, host, !bug, bug ? NULL : &read, NULL));
}

static void two_read_backs(void) {
    CHECK(clEnqueueReadBuffer(one, zeros(), CL_FALSE, 0, BYTES / 2, host, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(two, zeros(), CL_FALSE, 0, BYTES / 2, host + N / 2 - bug, 0, NULL, NULL));
}

/* More read-backs than are remembered lie around the source. */
static void source_after_many(void) {
    enum { MANY = 1100 };
    static int words[2 * MANY];
    cl_mem v = zeros();
    for (int at = 0; at < MANY; at++) CHECK(clEnqueueReadBuffer(one, v, CL_FALSE, 0, 4, words + 2 * at, 0, NULL, NULL));
    finish();
    CHECK(clEnqueueWriteBuffer(one, zeros(), !bug, 0, 4, words + 1, 0, NULL, NULL));
    words[1]++;
}

MAIN(source, CASE(oversized_buffer), CASE(work_offset), CASE(macro_bound), CASE(strides), CASE(double_buffer),
     CASE(short_table), CASE(members_through_pointers), CASE(staging), CASE(two_read_backs), CASE(source_after_many),
     CASE(lent_halves))
