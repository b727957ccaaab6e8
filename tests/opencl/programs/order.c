/* Queues, events, threads and processes. Each situation overwrites or frees memory as early as OpenCL allows. */
#include "expect.h"
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>

enum { COUNT = 1 << 17, ROUNDS = 12 };

static cl_command_queue another_queue(Cl cl, cl_command_queue_properties properties) {
    return MADE(clCreateCommandQueue(cl.context, cl.device, properties, &status));
}

static cl_event fill(cl_command_queue queue, cl_mem buffer, unsigned char value, cl_event after) {
    cl_event done;
    CHECK(clEnqueueFillBuffer(queue, buffer, &value, 1, 0, COUNT * 4, 1, &after, &done));
    return done;
}

/* Launches and fills take turns, tied by events alone. With `held`, none can start until all are enqueued. */
static void take_turns(Cl cl, cl_command_queue launcher, cl_command_queue filler, int held) {
    cl_kernel kernel = bump_kernel(cl);
    unsigned *mirror = counting(COUNT);
    cl_mem buffer = cl_buffer(cl, COUNT * 4, mirror);
    cl_event start = held ? MADE(clCreateUserEvent(cl.context, &status)) : NULL, last = start;
    for (int round = 0; round < ROUNDS; round++) {
        last = bump(launcher, kernel, buffer, COUNT, 1, last);
        last = bump(filler, kernel, buffer, COUNT, 2, last);
        last = fill(launcher, buffer, round, last);
    }
    if (held) CHECK(clSetUserEventStatus(start, CL_COMPLETE));
    CHECK(clFlush(launcher));
    CHECK(clFlush(filler));
    CHECK(clWaitForEvents(1, &last));
    for (int round = 0; round < ROUNDS; round++)
        expect_bump(mirror, COUNT, 1), expect_bump(mirror, COUNT, 2), memset(mirror, round, COUNT * 4);
}

static void out_of_order(void) {
    Cl cl = cl_open();
    cl_command_queue queue = another_queue(cl, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    take_turns(cl, queue, queue, 0);
    take_turns(cl, queue, queue, 1);
}

static void two_queues(void) {
    Cl cl = cl_open();
    take_turns(cl, cl.queue, another_queue(cl, 0), 0);
    take_turns(cl, cl.queue, another_queue(cl, 0), 1);
}

/* A launch waits for a user event while the program fills its buffer, and runs another launch, on a second queue. */
static void user_event(void) {
    Cl cl = cl_open();
    cl_command_queue other = another_queue(cl, 0);
    cl_kernel kernel = bump_kernel(cl);
    unsigned *mirror = counting(COUNT), *second = counting(COUNT);
    cl_mem buffer = cl_buffer(cl, COUNT * 4, NULL);
    cl_event start = MADE(clCreateUserEvent(cl.context, &status));
    bump(cl.queue, kernel, buffer, COUNT, 1, start);
    bump(cl.queue, kernel, buffer, COUNT, 2, NULL);
    CHECK(clEnqueueWriteBuffer(other, buffer, CL_TRUE, 0, COUNT * 4, mirror, 0, NULL, NULL));
    bump(other, kernel, cl_buffer(cl, COUNT * 4, second), COUNT, 3, NULL);
    CHECK(clFinish(other));
    CHECK(clSetUserEventStatus(start, CL_COMPLETE));
    CHECK(clFinish(cl.queue));
    expect_bump(mirror, COUNT, 1), expect_bump(mirror, COUNT, 2), expect_bump(second, COUNT, 3);
}

/* The launch never runs. */
static void never_set(void) {
    Cl cl = cl_open();
    bump(cl.queue, bump_kernel(cl), cl_buffer(cl, 64, NULL), 16, 1, MADE(clCreateUserEvent(cl.context, &status)));
}

/* The user event fails, so the launch is cancelled. */
static void cancelled(void) {
    Cl cl = cl_open();
    cl_event start = MADE(clCreateUserEvent(cl.context, &status));
    cl_event done = bump(cl.queue, bump_kernel(cl), cl_buffer(cl, 64, NULL), 16, 1, start);
    CHECK(clSetUserEventStatus(start, -1));
    printf("%d\n", clWaitForEvents(1, &done));
}

/* More waits behind a user event than can be staged. */
static void held_beyond_staging(void) {
    Cl cl = cl_open();
    cl_kernel kernel = bump_kernel(cl);
    unsigned first = 0;
    cl_mem buffer = cl_buffer(cl, 32 << 20, calloc(32 << 20, 1));
    cl_event start = MADE(clCreateUserEvent(cl.context, &status));
    for (int i = 0; i < 10; i++) bump(cl.queue, kernel, buffer, 1, 1, start);
    CHECK(clSetUserEventStatus(start, CL_COMPLETE));
    cl_read(cl, buffer, 4, &first);
    printf("%u\n", first);
}

/* Launch 1 is done, 2 waits for a user event, and 3, on another queue, for 2. */
static void killed_while_held(void) {
    Cl cl = cl_open();
    cl_kernel kernel = bump_kernel(cl);
    cl_event done = bump(cl.queue, kernel, cl_buffer(cl, 64, NULL), 16, 1, NULL);
    cl_event held = bump(cl.queue, kernel, NULL, 16, 1, MADE(clCreateUserEvent(cl.context, &status)));
    bump(another_queue(cl, 0), kernel, NULL, 16, 1, held);
    CHECK(clWaitForEvents(1, &done));
    raise(SIGKILL);
}

/* Every object goes right after the enqueue, and the next round's, of another size, get the same handles. */
static void released(void) {
    Cl cl = cl_open();
    cl_program program = cl_build(cl, BUMP, NULL);
    for (int round = 1; round <= 40; round++) {
        size_t count = 256 * round;
        unsigned *mirror = counting(count);
        cl_command_queue queue = another_queue(cl, 0);
        cl_kernel kernel = cl_kernel_of(program, "bump");
        cl_mem buffer = cl_buffer(cl, count * 4, mirror);
        cl_event done = bump(queue, kernel, buffer, count, round, NULL);
        CHECK(clReleaseMemObject(buffer));
        CHECK(clReleaseKernel(kernel));
        CHECK(clReleaseCommandQueue(queue));
        expect_bump(mirror, count, round);
        CHECK(clWaitForEvents(1, &done));
        CHECK(clReleaseEvent(done));
    }
    CHECK(clReleaseProgram(program));
    cl_close(cl);
}

static sem_t called;
static cl_event awaited;

static void scribble(cl_event event, cl_int status, void *memory) {
    memset(memory, 0xff, COUNT * 4);
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    REQUIRE(event == awaited && status == CL_COMPLETE);
    sem_post(&called);
}

/* A callback reuses the launch's host memory. */
static void callback(void) {
    Cl cl = cl_open();
    cl_kernel kernel = bump_kernel(cl);
    sem_init(&called, 0, 0);
    for (int round = 0; round < 4; round++) {
        unsigned *host = counting(COUNT);
        cl_mem buffer = MADE(clCreateBuffer(cl.context, CL_MEM_USE_HOST_PTR, COUNT * 4, host, &status));
        cl_event start = MADE(clCreateUserEvent(cl.context, &status));
        awaited = bump(cl.queue, kernel, buffer, COUNT, round, start), expect_bump(counting(COUNT), COUNT, round);
        CHECK(clSetEventCallback(awaited, CL_COMPLETE, scribble, host));
        CHECK(clSetUserEventStatus(start, CL_COMPLETE));
        CHECK(clFlush(cl.queue));
        sem_wait(&called);
    }
}

static Cl shared_cl;
static cl_program shared_program;
static cl_mem shared_buffer;

static void *bump_often(void *unused) {
    cl_kernel kernel = cl_kernel_of(shared_program, "bump");
    for (int i = 0; i < 25; i++) bump(shared_cl.queue, kernel, shared_buffer, 1024, 1, NULL);
    CHECK(clFinish(shared_cl.queue));
    return NULL;
}

/* Four threads do the same to one buffer on one queue, so launch N has done it N times. */
static void threads(void) {
    unsigned *mirror = counting(1024);
    shared_cl = cl_open(), shared_program = cl_build(shared_cl, BUMP, NULL);
    shared_buffer = cl_buffer(shared_cl, 4096, mirror);
    pthread_t all[4];
    for (int i = 0; i < 4; i++) pthread_create(&all[i], NULL, bump_often, NULL);
    for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
    for (int i = 0; i < 100; i++) expect_bump(mirror, 1024, 1);
}

static Cl one_launch(unsigned add, cl_event *done) {
    Cl cl = cl_open();
    unsigned *mirror = counting(COUNT);
    cl_mem buffer = cl_buffer(cl, COUNT * 4, mirror);
    expect_bump(mirror, COUNT, add);
    *done = bump(cl.queue, bump_kernel(cl), buffer, COUNT, add, NULL);
    return cl;
}

static void exit_without_waiting(void) {
    cl_event done;
    Cl cl = one_launch(1, &done);
    /* Lets the driver compile the kernel, which it must not do during exit. */
    CHECK(clFinish(cl.queue));
    unsigned *mirror = counting(COUNT);
    cl_mem buffer = cl_buffer(cl, COUNT * 4, mirror);
    expect_bump(mirror, COUNT, 2);
    bump(cl.queue, bump_kernel(cl), buffer, COUNT, 2, NULL);
}

static void killed_after_finish(void) {
    cl_event done;
    CHECK(clFinish(one_launch(1, &done).queue));
    raise(SIGKILL);
}

static void killed_after_wait(void) {
    cl_event done;
    one_launch(1, &done);
    CHECK(clWaitForEvents(1, &done));
    raise(SIGKILL);
}

static void killed_after_poll(void) {
    cl_event done;
    CHECK(clFlush(one_launch(1, &done).queue));
    for (cl_int status = CL_QUEUED; status != CL_COMPLETE;)
        CHECK(clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    raise(SIGKILL);
}

static void killed_after_read(void) {
    cl_event done;
    Cl cl = one_launch(1, &done);
    cl_read(cl, cl_buffer(cl, 4, NULL), 4, &(int){0});
    raise(SIGKILL);
}

static void await_child(void) {
    int status;
    REQUIRE(wait(&status) > 0 && status == 0);
}

/* A child with launches of its own, one that only exits while a dump is under way, and then another program. */
static void fork_and_exec(void) {
    cl_event done;
    if (fork() == 0) {
        process = 2;
        CHECK(clFinish(one_launch(2, &done).queue));
        exit(0);
    }
    await_child();
    Cl cl = one_launch(1, &done);
    /* At exit Intel's runtime waits for all queues, which in a child have no threads to finish their work. */
    if (getenv("TEST_DRIVER") && !strcmp(getenv("TEST_DRIVER"), "intel")) CHECK(clFinish(cl.queue));
    if (fork() == 0) exit(0);
    await_child();
    CHECK(clFinish(cl.queue));
    execl("/proc/self/exe", "order", "after_exec", NULL);
    exit(3);
}

static void after_exec(void) {
    cl_event done;
    process = 3;
    CHECK(clFinish(one_launch(3, &done).queue));
}

/* The kernel writes through NULL, which on a CPU ends the process. Only its inputs can be expected. */
static void fault(void) {
    Cl cl = cl_open();
    const char *source = "kernel void stray(global uint *data, global uint *nowhere) { *nowhere = *data; }";
    cl_kernel kernel = cl_kernel_of(cl_build(cl, source, NULL), "stray");
    cl_mem buffer = cl_buffer(cl, COUNT * 64, counting(COUNT * 16)), nowhere = NULL;
    SET_ARG(kernel, 0, buffer), SET_ARG(kernel, 1, nowhere);
    launches++;
    expect(0, "before", "u32", COUNT * 16, 1, 4, counting(COUNT * 16));
    cl_launch(cl, kernel, 1);
    clFinish(cl.queue);
}

/* Launches that the driver refuses get no number, and leave no dump. */
static void refused(void) {
    Cl cl = cl_open();
    cl_kernel kernel = bump_kernel(cl);
    unsigned *mirror = counting(64);
    cl_mem buffer = cl_buffer(cl, 256, mirror);
    size_t count = 64, odd = 7;
    SET_ARG(kernel, 0, buffer);
    int unset = clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL);
    SET_ARG(kernel, 1, mirror[0]);
    int uneven = clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, &count, &odd, 0, NULL, NULL);
    int no_queue = clEnqueueNDRangeKernel(NULL, kernel, 1, NULL, &count, NULL, 0, NULL, NULL);
    REQUIRE(unset && uneven && no_queue);
    printf("%d %d %d\n", unset, uneven, no_queue);
    bump(cl.queue, kernel, buffer, 64, 1, NULL), expect_bump(mirror, 64, 1);
    CHECK(clFinish(cl.queue));
}

int main(int argc, char **argv) {
    SITUATION(out_of_order);
    SITUATION(two_queues);
    SITUATION(user_event);
    SITUATION(never_set);
    SITUATION(killed_while_held);
    SITUATION(cancelled);
    SITUATION(held_beyond_staging);
    SITUATION(released);
    SITUATION(callback);
    SITUATION(threads);
    SITUATION(exit_without_waiting);
    SITUATION(killed_after_finish);
    SITUATION(killed_after_wait);
    SITUATION(killed_after_poll);
    SITUATION(killed_after_read);
    SITUATION(fork_and_exec);
    SITUATION(after_exec);
    SITUATION(fault);
    SITUATION(refused);
    return 2;
}
