/* Commands that use the same bytes with nothing to order them. Each twin has the order, or uses other bytes. */
#include "cases.h"

static const char *source = SOURCE(
    typedef struct { int x, y; } Point;
    void put(global int *to, int value) { *to = value; }
    kernel void fill(global int *v) { v[get_global_id(0)] = 7; }
    kernel void clear(global int *v) { v[get_global_id(0)] = 0; }
    kernel void copy(global const int *in, global int *out) { int i = get_global_id(0); out[i] = in[i]; }
    kernel void loose_copy(global int *in, global int *out) { int i = get_global_id(0); put(out + i, *(in + i) + 1); }
    kernel void const_copy(global const int *in, global int *out) { int i = get_global_id(0); out[i] = *(in + i); }
    kernel void range(global int *v, int from, int to) { int i = get_global_id(0); if (i >= from && i < to) v[i] = 7; }
    kernel void parity(global int *v, int odd) { int i = get_global_id(0); if (i % 2 == odd) v[i] = 7; }
    kernel void set_x(global Point *p) { p[get_global_id(0)].x = 7; }
    kernel void set_y(global Point *p) { p[get_global_id(0)].y = 7; }
    kernel void inner(global int *v, int n) { v[get_global_id(0) + 1] = n; }
    kernel void edges(global int *v, int n) { v[get_global_id(0) * (n - 1)] = n; }
    kernel void ignore(global const int *in, global int *out) { out[get_global_id(0)] = 1; }
    kernel void optional(global const int *in, global int *out, int is_given) {
        int i = get_global_id(0);
        out[i] = 1;
        if (is_given) out[i] += in[i];
    }
    kernel void point_to(global const int *in, global int *out) { out[get_global_id(0)] = (size_t)in; }
    kernel void count(global int *v) { atomic_inc(v + get_global_id(0)); }
    kernel void send(global int *v, global int *flag) { v[0] = 7; mem_fence(CLK_GLOBAL_MEM_FENCE); flag[0] = 1; }
    kernel void receive(global const int *v, global int *flag, global int *out) {
        int is_there = *(volatile global int *)flag;
        out[0] = is_there * *(v + get_global_id(0));
    }
    kernel void paint(write_only image2d_t out) { write_imageui(out, (int2)(get_global_id(0), 0), 7); });

#define FILL(queue, v, after) launch(queue, KERNEL("fill", MEM(v)), N, after)
#define COPY(queue, v, after) launch(queue, KERNEL("copy", MEM(v), MEM(zeros())), N, after)
#define READ(queue, v) CHECK(clEnqueueReadBuffer(queue, v, CL_TRUE, 0, BYTES, host, 0, NULL, NULL))

static void wait_list(void) {
    cl_mem v = zeros();
    cl_event filled = FILL(one, v, NULL);
    COPY(two, v, bug ? NULL : filled);
}

static void two_readers(void) {
    cl_mem v = zeros();
    launch(one, KERNEL("loose_copy", MEM(v), MEM(zeros())), N, NULL);
    launch(two, KERNEL("loose_copy", MEM(v), MEM(zeros())), N, NULL);
    READ(cl.queue, v);
    if (bug) finish(), COPY(one, v, NULL), FILL(two, v, NULL);
}

/* Only a look at the bytes tells that this kernel writes. */
static void hidden_write(void) {
    cl_mem v = zeros();
    launch(one, KERNEL("loose_copy", MEM(zeros()), MEM(v)), N, NULL);
    READ(bug ? two : one, v);
}

static void same_values(void) {
    cl_mem v = zeros();
    launch(one, KERNEL("clear", MEM(v)), N, NULL);
    READ(bug ? two : one, v);
}

static void slices(void) {
    cl_mem v = zeros();
    CHECK(clEnqueueFillBuffer(one, v, &(int){1}, 4, 0, BYTES / 2 + 4 * bug, 0, NULL, NULL));
    CHECK(clEnqueueCopyBuffer(two, zeros(), v, 0, BYTES / 2, BYTES / 2, 0, NULL, NULL));
}

static void sub_buffers(void) {
    cl_mem whole = zeros_with(CL_MEM_READ_WRITE, 4096), parts[2];
    for (int at = 0; at < 2; at++) {
        cl_buffer_region region = {bug ? 2048 : 2048 * at, BYTES};
        parts[at] = MADE(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status));
    }
    FILL(one, parts[0], NULL);
    COPY(two, parts[1], NULL);
}

/* Two kernels take disjoint parts of one buffer. The bug reads all of it while the first runs. */
static void share(cl_mem v, cl_kernel early, size_t early_items, cl_kernel late, size_t late_items) {
    launch(one, early, early_items, NULL);
    if (bug) READ(two, v);
    else launch(two, late, late_items, NULL);
}

static void ranges(void) {
    cl_mem v = zeros();
    share(v, KERNEL("range", MEM(v), INT(1), INT(N / 2)), N, KERNEL("range", MEM(v), INT(N / 2), INT(N)), N);
}

static void parities(void) {
    cl_mem v = zeros();
    share(v, KERNEL("parity", MEM(v), INT(0)), N, KERNEL("parity", MEM(v), INT(1)), N);
}

static void members(void) {
    cl_mem v = zeros();
    share(v, KERNEL("set_x", MEM(v)), N / 2, KERNEL("set_y", MEM(v)), N / 2);
}

static void halo(void) {
    cl_mem v = zeros();
    share(v, KERNEL("inner", MEM(v), INT(N)), N - 2, KERNEL("edges", MEM(v), INT(N)), 2);
}

static void unused_pointer(void) {
    cl_mem v = zeros();
    FILL(one, v, NULL);
    launch(two, KERNEL(bug ? "copy" : "ignore", MEM(v), MEM(zeros())), N, NULL);
    launch(two, KERNEL("optional", MEM(v), MEM(zeros()), INT(0)), N, NULL);
}

static void atomics(void) {
    cl_mem v = zeros();
    share(v, KERNEL("count", MEM(v)), N, KERNEL("count", MEM(v)), N);
}

static void signal_in_memory(void) {
    cl_mem v = zeros_with(0, 4), flag = zeros_with(0, 4);
    launch(one, KERNEL("send", MEM(v), MEM(flag)), 1, NULL);
    launch(two, bug ? KERNEL("copy", MEM(v), MEM(zeros())) : KERNEL("receive", MEM(v), MEM(flag), MEM(zeros())), 1, NULL);
}

static void barrier(void) {
    cl_mem v = zeros();
    one = queue_with(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    FILL(one, v, NULL);
    CHECK((bug ? clEnqueueMarkerWithWaitList : clEnqueueBarrierWithWaitList)(one, 0, NULL, NULL));
    COPY(one, v, NULL);
}

static void marker(void) {
    cl_mem v = zeros();
    one = queue_with(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event other = FILL(one, zeros(), NULL), marked;
    FILL(one, v, NULL);
    CHECK(clEnqueueMarkerWithWaitList(one, bug, bug ? &other : NULL, &marked));
    COPY(two, v, marked);
}

static void third_queue(void) {
    cl_mem v = zeros();
    cl_event filled = FILL(one, v, NULL), passed;
    CHECK(clEnqueueMarkerWithWaitList(cl.queue, !bug, bug ? NULL : &filled, &passed));
    CHECK(clWaitForEvents(1, &passed));
    COPY(two, v, NULL);
}

/* The host learns of the end of a launch. In the bug that is the launch before the one that matters. */
static void learn_by(void (*await)(cl_event)) {
    cl_mem v = zeros();
    cl_event before = FILL(one, zeros(), NULL), filled = FILL(one, v, NULL);
    await(bug ? before : filled);
    COPY(two, v, NULL);
}

static void poll_status(cl_event event) {
    for (cl_int state = CL_QUEUED; state != CL_COMPLETE; usleep(200))
        CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
}

static void poll_time(cl_event event) {
    while (clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &(cl_ulong){0}, NULL)) usleep(200);
}

static void post(cl_event event, cl_int state, void *semaphore) { sem_post(semaphore); }

static void await_callback(cl_event event) {
    static sem_t called;
    sem_init(&called, 0, 0);
    CHECK(clSetEventCallback(event, CL_COMPLETE, post, &called));
    sem_wait(&called);
}

static void *await_event(void *event) {
    CHECK(clWaitForEvents(1, (cl_event *)&event));
    return NULL;
}

static void await_on_thread(cl_event event) { on_thread(await_event, event); }
static void polling(void) { learn_by(poll_status); }
static void profiling(void) { learn_by(poll_time); }
static void callback(void) { learn_by(await_callback); }
static void thread(void) { learn_by(await_on_thread); }

static void user_event(void) {
    cl_mem v = zeros();
    cl_event go = MADE(clCreateUserEvent(cl.context, &status));
    if (bug) CHECK(clSetUserEventStatus(go, CL_COMPLETE));
    COPY(two, v, go);
    FILL(one, v, NULL);
    CHECK(clFinish(one));
    if (!bug) CHECK(clSetUserEventStatus(go, CL_COMPLETE));
}

static void blocking_map(void) {
    cl_mem v = zeros(), other = zeros();
    FILL(one, v, NULL);
    void *view = MADE(clEnqueueMapBuffer(bug ? two : one, other, CL_TRUE, CL_MAP_READ, 0, 4, 0, NULL, NULL, &status));
    COPY(two, v, NULL);
    CHECK(clEnqueueUnmapMemObject(two, other, view, 0, NULL, NULL));
}

/* The new queue may get the handle of the old. */
static void released_queue(void) {
    cl_mem v = zeros();
    cl_command_queue brief = queue_with(0);
    cl_event filled = FILL(brief, v, NULL);
    if (!bug) CHECK(clFinish(brief));
    CHECK(clReleaseCommandQueue(brief));
    two = queue_with(0);
    COPY(two, v, NULL);
    CHECK(clWaitForEvents(1, &filled));
}

static void svm(void) {
    int *v = svm_zeros();
    launch(one, KERNEL("fill", SVM(v + N / 2)), N / 2, NULL);
    CHECK(clEnqueueSVMMemcpy(two, CL_TRUE, host, v, bug ? BYTES : BYTES / 2, 0, NULL, NULL));
}

/* Its kernel takes the address as if to read there, but does not, so that the bug cannot crash. */
static void svm_free(void) {
    int *v = svm_zeros();
    launch(one, KERNEL("point_to", SVM(v), MEM(zeros())), N, NULL);
    if (!bug) CHECK(clFinish(one));
    clSVMFree(cl.context, v);
}

static void image(void) {
    cl_mem picture = image_of(CL_UNSIGNED_INT8);
    launch(one, KERNEL("paint", MEM(picture)), N, NULL);
    CHECK(clEnqueueReadImage(bug ? two : one, picture, CL_TRUE, (size_t[3]){0}, (size_t[]){8, 1, 1}, 0, 0, host, 0, NULL, NULL));
}

/* The left and the right halves of eight rows. */
static void rectangles(void) {
    cl_mem v = zeros(), from = zeros();
    size_t left[3] = {0}, right[3] = {16}, half[] = {16, 8, 1};
    CHECK(clEnqueueCopyBufferRect(one, from, v, left, left, half, 32, 0, 32, 0, 0, NULL, NULL));
    CHECK(clEnqueueWriteBufferRect(two, v, CL_TRUE, bug ? left : right, left, half, 32, 0, 32, 0, host, 0, NULL, NULL));
}

/* Both take the first half, but their sizes alone do not prove that. */
static void equal_shares(void) {
    cl_mem v = zeros();
    cl_event filled = launch(one, KERNEL("loose_copy", MEM(zeros()), MEM(v)), N / 2, NULL);
    launch(two, KERNEL("const_copy", MEM(v), MEM(zeros())), N / 2, bug ? NULL : filled);
}

static void loop(void) {
    cl_mem v = zeros();
    for (int round = 0; round < 10; round++) {
        FILL(one, v, NULL);
        READ(bug ? two : one, v);
        finish();
    }
}

MAIN(source, CASE(wait_list), CASE(two_readers), CASE(hidden_write), CASE(same_values), CASE(slices), CASE(sub_buffers),
     CASE(ranges), CASE(parities), CASE(members), CASE(halo), CASE(unused_pointer), CASE(atomics), CASE(signal_in_memory),
     CASE(barrier), CASE(marker), CASE(third_queue), CASE(polling), CASE(profiling), CASE(callback), CASE(thread),
     CASE(user_event), CASE(blocking_map), CASE(released_queue), CASE(svm), CASE(svm_free), CASE(image), CASE(rectangles),
     CASE(equal_shares), CASE(loop))
