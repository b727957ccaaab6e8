/* Command buffers, with the parameters of whichever version of cl_khr_command_buffer the driver has. */
#include "expect.h"

enum { N = 256 };
static Cl cl;
static int has_properties;
static void *const NONE = NULL;

#define FUNCTION(type, name) ((type (*)())clGetExtensionFunctionAddressForPlatform(cl.platform, #name "KHR"))
#define CALL(name, ...) CHECK(FUNCTION(cl_int, name)(__VA_ARGS__))
#define RECORD(name, commands, ...) \
    (has_properties ? CALL(name, commands, NONE, NONE, __VA_ARGS__) : CALL(name, commands, NONE, __VA_ARGS__))

static void *begin(cl_command_queue_properties properties) {
    cl = cl_open();
    cl_name_version all[256];
    size_t size;
    CHECK(clGetDeviceInfo(cl.device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof all, all, &size));
    for (size_t i = 0; i < size / sizeof *all; i++)
        if (!strcmp(all[i].name, "cl_khr_command_buffer")) has_properties = all[i].version >= CL_MAKE_VERSION(0, 9, 5);
    cl.queue = MADE(clCreateCommandQueue(cl.context, cl.device, properties, &status));
    return MADE(FUNCTION(void *, clCreateCommandBuffer)(1, &cl.queue, NONE, &status));
}

/* `after` may be NULL. */
static cl_uint record_bump(void *commands, cl_kernel kernel, cl_mem buffer, unsigned add, const cl_uint *after) {
    cl_uint point;
    size_t items = N;
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, add);
    CALL(clCommandNDRangeKernel, commands, NONE, NONE, kernel, 1, NONE, &items, NONE, !!after, after, &point, NONE);
    return point;
}

static void require_holds(cl_mem buffer, const unsigned *expected) {
    unsigned found[N];
    cl_read(cl, buffer, sizeof found, found);
    REQUIRE(!memcmp(found, expected, sizeof found));
}

/* Bumps a, copies it to b, fills b's first half and bumps b, twice over. */
static void two_rounds(cl_command_queue_properties properties) {
    void *commands = begin(properties | CL_QUEUE_PROFILING_ENABLE);
    unsigned *in_a = counting(N), in_b[N], pattern = 9;
    cl_mem a = cl_buffer(cl, N * 4, in_a), b = cl_buffer(cl, N * 4, NULL);
    /* PoCL 3.1 reads a kernel's arguments when the buffer is enqueued, so each command gets its own kernel. */
    cl_kernel first = bump_kernel(cl), second = bump_kernel(cl);
    const size_t zero = 0, four = 4, half = N * 2, all = N * 4;
    cl_uint bumped = record_bump(commands, first, a, 1, NULL), copied, filled;
    RECORD(clCommandCopyBuffer, commands, a, b, zero, zero, all, 1, &bumped, &copied, NONE);
    RECORD(clCommandFillBuffer, commands, b, &pattern, four, zero, half, 1, &copied, &filled, NONE);
    RECORD(clCommandBarrierWithWaitList, commands, 0, NONE, NONE, NONE);
    record_bump(commands, second, b, 2, NULL);
    CALL(clFinalizeCommandBuffer, commands);
    pattern = 0;
    for (int round = 0; round < 2; round++) {
        cl_event gate = MADE(clCreateUserEvent(cl.context, &status)), done;
        expect_bump(in_a, N, 1);
        for (int i = 0; i < N; i++) in_b[i] = i < N / 2 ? 9 : in_a[i];
        expect_bump(in_b, N, 2);
        CALL(clEnqueueCommandBuffer, 0, NONE, commands, round, round ? &gate : NULL, &done);
        CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
        CHECK(clWaitForEvents(1, &done));
        cl_command_type type;
        CHECK(clGetEventInfo(done, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
        printf("type %#x\n", type);
        require_holds(b, in_b);
        CHECK(clFinish(cl.queue));
        /* Drivers mark the buffer as idle in a callback. */
        usleep(100000);
    }
    CALL(clReleaseCommandBuffer, commands);
}

static void in_order(void) {
    two_rounds(0);
}

static void out_of_order(void) {
    two_rounds(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

static void one_kernel_twice(void) {
    void *commands = begin(0);
    unsigned *mirror = counting(N);
    cl_mem buffer = cl_buffer(cl, N * 4, mirror);
    cl_kernel kernel = bump_kernel(cl);
    cl_uint point = record_bump(commands, kernel, buffer, 1, NULL);
    record_bump(commands, kernel, buffer, 2, &point);
    CHECK(clReleaseKernel(kernel));
    CALL(clFinalizeCommandBuffer, commands);
    expect_bump(mirror, N, 1);
    expect_bump(mirror, N, 2);
    CALL(clEnqueueCommandBuffer, 1, &cl.queue, commands, 0, NONE, NONE);
    require_holds(buffer, mirror);
}

static void racing(void) {
    void *commands = begin(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_mem buffer = cl_buffer(cl, N * 4, counting(N));
    for (unsigned add = 1; add <= 2; add++) record_bump(commands, bump_kernel(cl), buffer, add, NULL);
    CALL(clFinalizeCommandBuffer, commands);
    CALL(clEnqueueCommandBuffer, 0, NONE, commands, 0, NONE, NONE);
    CHECK(clFinish(cl.queue));
}

static void released_memory(void) {
    void *commands = begin(0);
    cl_mem buffer = cl_buffer(cl, N * 4, counting(N));
    record_bump(commands, bump_kernel(cl), buffer, 1, NULL);
    REQUIRE(FUNCTION(cl_int, clEnqueueCommandBuffer)(0, NONE, commands, 0, NONE, NONE) != CL_SUCCESS);
    CHECK(clReleaseMemObject(buffer));
    CALL(clFinalizeCommandBuffer, commands);
    CALL(clEnqueueCommandBuffer, 0, NONE, commands, 0, NONE, NONE);
    CHECK(clFinish(cl.queue));
}

int main(int argc, char **argv) {
    SITUATION(in_order);
    SITUATION(out_of_order);
    SITUATION(one_kernel_twice);
    SITUATION(racing);
    SITUATION(released_memory);
    return argc;
}
