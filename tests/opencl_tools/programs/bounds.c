/* Kernels that write outside their buffers, and the queries whose answers guards must not change. */
#include "cases.h"

static const char *SOURCE =
    "kernel void fill(global float *out, int shift) { out[(int)get_global_id(0) + shift] = 0.1f; }\n"
    "kernel void copy(global const float *in, global float *out) { out[get_global_id(0)] = in[get_global_id(0)]; }\n"
    "kernel void bytes(global uchar *out) { out[get_global_id(0)] = 7; }\n";
static float host[2048];

static cl_kernel kernel_named(const char *name) { return cl_kernel_of(cl_build(cl, SOURCE, NULL), name); }

static void fill(cl_mem out, size_t items, int shift) {
    cl_kernel kernel = kernel_named("fill");
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, shift);
    cl_launch(cl, kernel, items);
}

/* The second of three launches has a global size that is rounded up. */
static void past_end(void) {
    cl_mem out = cl_buffer(cl, 1000 * sizeof(float), NULL);
    fill(out, 1000, 0);
    fill(out, bug ? 1024 : 1000, 0);
    fill(out, 1000, 0);
    cl_read(cl, out, 1000 * sizeof(float), host);
}

static void before_start(void) {
    fill(cl_buffer(cl, 64 * sizeof(float), host), 64, bug ? -2 : 0);
    CHECK(clFinish(cl.queue));
}

/* Both buffers are overrun alike, so what lands in one guard comes from another. */
static void copied_guard(void) {
    cl_kernel kernel = kernel_named("copy");
    cl_mem in = cl_buffer(cl, 400, host), out = cl_buffer(cl, 400, NULL);
    SET_ARG(kernel, 0, in);
    SET_ARG(kernel, 1, out);
    cl_launch(cl, kernel, 100 + bug);
    CHECK(clFinish(cl.queue));
}

static void odd_size(void) {
    cl_kernel kernel = kernel_named("bytes");
    cl_mem out = cl_buffer(cl, 13, NULL);
    SET_ARG(kernel, 0, out);
    cl_launch(cl, kernel, 13 + bug);
    CHECK(clFinish(cl.queue));
}

static cl_mem part_of(cl_mem whole, cl_mem_flags flags, size_t origin, size_t size, cl_int *code) {
    return clCreateSubBuffer(whole, flags, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){origin, size}, code);
}

/* The sub-buffer ends where its parent does, which the program has released. */
static void sub_buffer(void) {
    cl_mem whole = cl_buffer(cl, 2048, NULL), part = MADE(part_of(whole, 0, 1024, 1024, &status));
    CHECK(clReleaseMemObject(whole));
    fill(part, 256 + bug, 0);
    CHECK(clFinish(cl.queue));
}

/* The buffer has been to the host and back since its first launch. */
static void after_mapping(void) {
    cl_mem out = cl_buffer(cl, 256, NULL);
    fill(out, 64, 0);
    void *mapped = MADE(clEnqueueMapBuffer(cl.queue, out, CL_TRUE, CL_MAP_WRITE, 0, 256, 0, NULL, NULL, &status));
    CHECK(clEnqueueUnmapMemObject(cl.queue, out, mapped, 0, NULL, NULL));
    CHECK(clEnqueueWriteBuffer(cl.queue, out, CL_TRUE, 0, 256, host, 0, NULL, NULL));
    fill(out, 64 + bug, 0);
    CHECK(clFinish(cl.queue));
}

static void after_migration(void) {
    cl_mem out = cl_buffer(cl, 256, NULL);
    CHECK(clEnqueueMigrateMemObjects(cl.queue, 1, &out, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL));
    fill(out, 64 + bug, 0);
    CHECK(clFinish(cl.queue));
}

static void hidden_from_host(void) {
    fill(MADE(clCreateBuffer(cl.context, CL_MEM_HOST_NO_ACCESS, 256, NULL, &status)), 64 + bug, 0);
    CHECK(clFinish(cl.queue));
}

static void behind_user_event(void) {
    cl_event gate = MADE(clCreateUserEvent(cl.context, &status));
    CHECK(clEnqueueBarrierWithWaitList(cl.queue, 1, &gate, NULL));
    fill(cl_buffer(cl, 256, host), 64 + bug, 0);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(cl.queue));
}

/* The user event fails, which cancels the launch and all that gputap has put behind it. */
static void cancelled(void) {
    cl_kernel kernel = kernel_named("bytes");
    cl_mem out = cl_buffer(cl, 16, NULL);
    cl_event done, gate = MADE(clCreateUserEvent(cl.context, &status));
    SET_ARG(kernel, 0, out);
    CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, (size_t[]){16}, NULL, 1, &gate, &done));
    CHECK(clSetUserEventStatus(gate, -1));
    printf("waited %d\n", clWaitForEvents(1, &done));
}

static void out_of_order(void) {
    cl.queue = MADE(clCreateCommandQueue(cl.context, cl.device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, &status));
    fill(cl_buffer(cl, 256, NULL), 64 + bug, 0);
    CHECK(clFinish(cl.queue));
}

static void svm(void) {
    cl_kernel kernel = kernel_named("fill");
    float *out = clSVMAlloc(cl.context, CL_MEM_READ_WRITE, 256, 0);
    int shift = 0;
    CHECK(clSetKernelArgSVMPointer(kernel, 0, out));
    SET_ARG(kernel, 1, shift);
    cl_launch(cl, kernel, 64 + bug);
    CHECK(clFinish(cl.queue));
    clSVMFree(cl.context, out);
    void *aligned = clSVMAlloc(cl.context, CL_MEM_READ_WRITE, 100, 128);
    EXPECT(aligned && (size_t)aligned % 128 == 0);
    CHECK(clEnqueueSVMFree(cl.queue, 1, &aligned, NULL, NULL, 0, NULL, NULL));
    CHECK(clFinish(cl.queue));
}

static void programs_memory(void) {
    fill(MADE(clCreateBuffer(cl.context, CL_MEM_USE_HOST_PTR, 256, host, &status)), 64, 0);
    CHECK(clFinish(cl.queue));
}

static void describe(const char *title, cl_mem mem, cl_mem parent) {
    printf("%s: size %zu, offset %zu, flags %#lx, parent %d, host %p, references %u\n", title,
           INFO(size_t, clGetMemObjectInfo, mem, CL_MEM_SIZE), INFO(size_t, clGetMemObjectInfo, mem, CL_MEM_OFFSET),
           INFO(cl_mem_flags, clGetMemObjectInfo, mem, CL_MEM_FLAGS),
           INFO(cl_mem, clGetMemObjectInfo, mem, CL_MEM_ASSOCIATED_MEMOBJECT) == parent,
           INFO(void *, clGetMemObjectInfo, mem, CL_MEM_HOST_PTR), INFO(cl_uint, clGetMemObjectInfo, mem, CL_MEM_REFERENCE_COUNT));
}

static void CL_CALLBACK on_destroyed(cl_mem mem, void *title) { printf("%s is destroyed\n", (char *)title); }

/* Prints all that a program can learn about its buffers. */
static void queries(void) {
    cl_mem_flags kinds[] = {0, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, CL_MEM_WRITE_ONLY | CL_MEM_ALLOC_HOST_PTR,
                            CL_MEM_HOST_NO_ACCESS | CL_MEM_COPY_HOST_PTR, CL_MEM_HOST_WRITE_ONLY};
    for (int i = 0; i < 2048; i++) host[i] = i;
    for (int i = 0; i < 5; i++) {
        cl_int code;
        float seen[2] = {0};
        cl_mem whole = MADE(clCreateBuffer(cl.context, kinds[i], 4096, kinds[i] & CL_MEM_COPY_HOST_PTR ? host : NULL, &status));
        describe("whole", whole, NULL);
        cl_mem part = MADE(part_of(whole, 0, 1024, 512, &status));
        describe("part", part, whole);
        describe("whole with a part", whole, NULL);
        code = clEnqueueReadBuffer(cl.queue, part, CL_TRUE, 0, 8, seen, 0, NULL, NULL);
        printf("read %d %g\n", code, kinds[i] & CL_MEM_COPY_HOST_PTR ? seen[1] : 0);
        printf("past the end %d\n", clEnqueueWriteBuffer(cl.queue, whole, CL_TRUE, 4092, 8, seen, 0, NULL, NULL));
        size_t regions[][2] = {{3072, 1028}, {4, 4}, {0, 0}};
        for (int r = 0; r < 3; r++) part_of(whole, 0, regions[r][0], regions[r][1], &code), printf("region %d\n", code);
        part_of(part, 0, 0, 4, &code), printf("part of a part %d\n", code);
        for (cl_mem_flags flag = 1; flag <= CL_MEM_HOST_NO_ACCESS; flag *= 2) {
            cl_mem other = part_of(whole, flag, 0, 4, &code);
            printf("flag %#lx: %d\n", flag, code);
            if (other) describe("other", other, whole), CHECK(clReleaseMemObject(other));
        }
        CHECK(clSetMemObjectDestructorCallback(whole, on_destroyed, "whole"));
        CHECK(clSetMemObjectDestructorCallback(part, on_destroyed, "part"));
        CHECK(clFinish(cl.queue));
        CHECK(clReleaseMemObject(whole));
        puts("whole is released");
        CHECK(clReleaseMemObject(part));
    }
    cl_int code;
    clCreateBuffer(cl.context, 0, 0, NULL, &code), printf("empty %d\n", code);
    clCreateBuffer(cl.context, CL_MEM_COPY_HOST_PTR, 4, NULL, &code), printf("no data %d\n", code);
    clCreateBuffer(cl.context, CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, 4, NULL, &code), printf("both %d\n", code);
    clCreateBuffer(cl.context, 0, -1, NULL, &code), printf("huge %d\n", code);
}

static void show(const char *title, cl_int code, cl_mem buffer) {
    unsigned words[256], hash = 0;
    cl_read(cl, buffer, sizeof words, words);
    for (int i = 0; i < 256; i++) hash = hash * 31 + words[i];
    printf("%s: %d %x\n", title, code, hash);
    fflush(stdout);
}

#define TRY(call, buffer) show(#call, call, buffer)

static void CL_CALLBACK native_kernel(void *arguments) { (*(float **)arguments)[5] = -1; }

/* Prints what each command that takes a buffer does to one. Drivers have other code for sub-buffers, and other bugs. */
static void commands(void) {
    for (int i = 0; i < 2048; i++) host[i] = i;
    cl_command_queue queue = cl.queue;
    cl_mem a = cl_buffer(cl, 1024, host), b = cl_buffer(cl, 1024, host + 1000);
    size_t zero[] = {0, 0, 0}, inside[] = {8, 2, 0}, low[] = {0, 13, 0}, bytes[] = {16, 4, 1}, pixels[] = {4, 4, 1};
    TRY(clEnqueueCopyBuffer(queue, a, b, 8, 16, 64, 0, NULL, NULL), b);
    TRY(clEnqueueCopyBuffer(queue, a, a, 0, 32, 64, 0, NULL, NULL), a);
    TRY(clEnqueueCopyBufferRect(queue, a, b, inside, zero, bytes, 64, 0, 32, 0, 0, NULL, NULL), b);
    TRY(clEnqueueCopyBufferRect(queue, a, a, zero, low, bytes, 32, 0, 32, 0, 0, NULL, NULL), a);
    TRY(clEnqueueCopyBufferRect(queue, a, a, zero, inside, bytes, 32, 0, 32, 0, 0, NULL, NULL), a);
    TRY(clEnqueueCopyBufferRect(queue, a, b, zero, low, bytes, 64, 0, 64, 0, 0, NULL, NULL), b);
    TRY(clEnqueueWriteBufferRect(queue, b, CL_TRUE, inside, zero, bytes, 64, 0, 0, 0, host + 7, 0, NULL, NULL), b);
    TRY(clEnqueueFillBuffer(queue, b, host + 9, 8, 512, 64, 0, NULL, NULL), b);
    void *arguments[] = {b};
    TRY(clEnqueueNativeKernel(queue, native_kernel, arguments, 8, 1, &b, (const void *[]){arguments}, 0, NULL, NULL), b);

    float *mapped = MADE(clEnqueueMapBuffer(queue, b, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 128, 64, 0, NULL, NULL, &status));
    mapped[1] += 3;
    printf("mappings %u\n", INFO(cl_uint, clGetMemObjectInfo, b, CL_MEM_MAP_COUNT));
    show("unmap", clEnqueueUnmapMemObject(queue, b, mapped, 0, NULL, NULL), b);

    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_mem image = MADE(clCreateImage2D(cl.context, CL_MEM_COPY_HOST_PTR, &format, 4, 4, 0, host, &status));
    TRY(clEnqueueCopyBufferToImage(queue, a, image, 256, zero, pixels, 0, NULL, NULL), a);
    TRY(clEnqueueCopyImageToBuffer(queue, image, b, zero, pixels, 900, 0, NULL, NULL), b);
    cl_image_desc line = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = 256, .buffer = b};
    cl_mem view = MADE(clCreateImage(cl.context, 0, &format, &line, NULL, &status));
    describe("view", view, b);
    TRY(clEnqueueWriteImage(queue, view, CL_TRUE, zero, (size_t[]){4, 1, 1}, 0, 0, host + 50, 0, NULL, NULL), b);
    TRY(clEnqueueReadImage(queue, view, CL_TRUE, zero, (size_t[]){256, 1, 1}, 0, 0, host, 0, NULL, NULL), cl_buffer(cl, 1024, host));
    TRY(clEnqueueMigrateMemObjects(queue, 1, &b, CL_MIGRATE_MEM_OBJECT_HOST, 0, NULL, NULL), b);
}

RUN_CASES(CASE(past_end), CASE(before_start), CASE(copied_guard), CASE(odd_size), CASE(sub_buffer), CASE(hidden_from_host),
          CASE(behind_user_event), CASE(out_of_order), CASE(svm), CASE(programs_memory), CASE(queries), CASE(commands),
          CASE(cancelled), CASE(after_mapping), CASE(after_migration))
