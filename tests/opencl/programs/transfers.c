/* Every way for bytes to cross between the host and a device. Each prints what it moves, in the order of the calls. */
#include "expect.h"

static Cl cl;

static void moves(const char *direction, const char *function, size_t offset, const void *data, size_t bytes) {
    static int number;
    char path[32];
    snprintf(path, sizeof path, "moved-%d", ++number);
    FILE *file = fopen(path, "wb");
    if (data) fwrite(data, 1, bytes, file);
    fclose(file);
    printf("{\"transfer\":%d,\"direction\":\"%s\",\"function\":\"%s\",\"after_launch\":%d,\"offset\":%zu,"
           "\"bytes\":%zu,\"file\":\"%s\"}\n",
           number, direction, function, launches, offset, bytes, data ? path : "");
}

static void bump_both(cl_command_queue queue, cl_mem buffer, unsigned *mirror, size_t count, cl_event after) {
    CHECK(clReleaseEvent(bump(queue, bump_kernel(cl), buffer, count, 5, after)));
    for (size_t at = 0; at < count; at++) mirror[at] = mirror[at] * 3 + 5;
    launches++;
}

/* The large ones pass through the staging memory in several pieces. */
static void linear(void) {
    enum { COUNT = 9 << 20, PART = COUNT * 4 - 13 };
    unsigned *mirror = counting(COUNT), *host = counting(COUNT);
    cl_mem buffer = cl_buffer(cl, COUNT * 4, host);
    moves("upload", "clCreateBuffer", 0, mirror, COUNT * 4);
    CHECK(clEnqueueWriteBuffer(cl.queue, buffer, CL_TRUE, 8, 12, host + 100, 0, NULL, NULL));
    moves("upload", "clEnqueueWriteBuffer", 8, memcpy(mirror + 2, host + 100, 12), 12);
    REQUIRE(clEnqueueWriteBuffer(cl.queue, buffer, CL_TRUE, 4, COUNT * 4, host, 0, NULL, NULL) == CL_INVALID_VALUE);
    bump_both(cl.queue, buffer, mirror, COUNT, NULL);
    CHECK(clEnqueueReadBuffer(cl.queue, buffer, CL_FALSE, 5, PART, host, 0, NULL, NULL));
    moves("read_back", "clEnqueueReadBuffer", 5, (char *)mirror + 5, PART);
    bump_both(cl.queue, buffer, mirror, COUNT, NULL);
    CHECK(clFinish(cl.queue));
    cl_read(cl, buffer, 40, host);
    moves("read_back", "clEnqueueReadBuffer", 0, mirror, 40);
}

/* The source gets its bytes only after the call, and a kernel on another queue overwrites them at once. */
static void gated(void) {
    enum { COUNT = 1 << 16 };
    unsigned *mirror = counting(COUNT), *host = calloc(COUNT, 4);
    cl_mem buffer = cl_buffer(cl, COUNT * 4, NULL);
    cl_command_queue other = clCreateCommandQueue(cl.context, cl.device, 0, NULL);
    cl_event gate = clCreateUserEvent(cl.context, NULL), written;
    CHECK(clEnqueueWriteBuffer(cl.queue, buffer, CL_FALSE, 0, COUNT * 4, host, 1, &gate, &written));
    moves("upload", "clEnqueueWriteBuffer", 0, memcpy(host, mirror, COUNT * 4), COUNT * 4);
    bump_both(other, buffer, mirror, COUNT, written);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFlush(cl.queue));
    CHECK(clFinish(other));
}

/* Three rows of five bytes, out of rows of 16 on the device and of 7 on the host. */
static void rectangles(void) {
    const size_t on_device[3] = {2, 1, 0}, on_host[3] = {1, 0, 0}, region[3] = {5, 3, 1};
    cl_mem buffer = cl_buffer(cl, 64, NULL);
    char from[] = ".abcde..fghij..klmno.", to[21];
    for (int blocks = 0; blocks < 2; blocks++) {
        CHECK(clEnqueueWriteBufferRect(cl.queue, buffer, blocks, on_device, on_host, region, 16, 0, 7, 0, from, 0, NULL, NULL));
        moves("upload", "clEnqueueWriteBufferRect", 18, "abcdefghijklmno", 15);
        CHECK(clEnqueueReadBufferRect(cl.queue, buffer, blocks, on_device, on_host, region, 16, 0, 7, 0, to, 0, NULL, NULL));
        moves("read_back", "clEnqueueReadBufferRect", 18, "abcdefghijklmno", 15);
        CHECK(clFinish(cl.queue));
    }
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 4};
    cl_mem image = clCreateImage(cl.context, 0, &format, &shape, NULL, NULL);
    const char *pixels = "0000111122223333";
    CHECK(clEnqueueWriteImage(cl.queue, image, CL_TRUE, (size_t[]){1, 2, 0}, (size_t[]){2, 2, 1}, 0, 0, pixels, 0, NULL, NULL));
    moves("upload", "clEnqueueWriteImage", 36, pixels, 16);
    CHECK(clEnqueueReadImage(cl.queue, image, CL_TRUE, (size_t[]){2, 2, 0}, (size_t[]){1, 2, 1}, 0, 0, to, 0, NULL, NULL));
    moves("read_back", "clEnqueueReadImage", 40, "11113333", 8);
}

static char *map(cl_mem buffer, cl_bool blocks, cl_map_flags flags) {
    char *mapped = clEnqueueMapBuffer(cl.queue, buffer, blocks, flags, 4, 4, 0, NULL, NULL, NULL);
    CHECK(clFinish(cl.queue));
    return mapped;
}

static void mappings(void) {
    cl_mem buffer = cl_buffer(cl, 16, NULL);
    char *mapped = memcpy(map(buffer, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION), "warm", 4);
    CHECK(clEnqueueUnmapMemObject(cl.queue, buffer, mapped, 0, NULL, NULL));
    moves("upload", "clEnqueueUnmapMemObject", 4, "warm", 4);
    for (int blocks = 0; blocks < 2; blocks++) {
        CHECK(clEnqueueUnmapMemObject(cl.queue, buffer, map(buffer, blocks, CL_MAP_READ), 0, NULL, NULL));
        moves("read_back", "clEnqueueMapBuffer", 4, "warm", 4);
    }
    mapped = map(buffer, CL_FALSE, CL_MAP_READ | CL_MAP_WRITE);
    moves("read_back", "clEnqueueMapBuffer", 4, NULL, 4);
    mapped[1] = 'o';
    CHECK(clEnqueueUnmapMemObject(cl.queue, buffer, mapped, 0, NULL, NULL));
    moves("upload", "clEnqueueUnmapMemObject", 4, "worm", 4);
    CHECK(clFinish(cl.queue));
}

/* A command that is still to run fills the mapping, and the first try to end it is refused. */
static void refused_unmap(void) {
    cl_mem buffer = cl_buffer(cl, 16, NULL), source = cl_buffer(cl, 4, "late");
    moves("upload", "clCreateBuffer", 0, "late", 4);
    char *mapped = map(buffer, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION);
    CHECK(clEnqueueReadBuffer(cl.queue, source, CL_FALSE, 0, 4, mapped, 0, NULL, NULL));
    moves("read_back", "clEnqueueReadBuffer", 0, "late", 4);
    REQUIRE(clEnqueueUnmapMemObject(cl.queue, buffer, mapped, 1, NULL, NULL) == CL_INVALID_EVENT_WAIT_LIST);
    CHECK(clEnqueueUnmapMemObject(cl.queue, buffer, mapped, 0, NULL, NULL));
    moves("upload", "clEnqueueUnmapMemObject", 4, "late", 4);
    CHECK(clFinish(cl.queue));
}

static void svm(void) {
    char *shared = clSVMAlloc(cl.context, CL_MEM_READ_WRITE, 32, 0), back[3];
    CHECK(clEnqueueSVMMemcpy(cl.queue, CL_FALSE, shared + 8, "shared", 6, 0, NULL, NULL));
    moves("upload", "clEnqueueSVMMemcpy", 8, "shared", 6);
    CHECK(clEnqueueSVMMemcpy(cl.queue, CL_TRUE, shared + 16, shared + 8, 6, 0, NULL, NULL));
    CHECK(clEnqueueSVMMemcpy(cl.queue, CL_TRUE, back, shared + 19, 3, 0, NULL, NULL));
    moves("read_back", "clEnqueueSVMMemcpy", 19, "red", 3);
    clSVMFree(cl.context, shared);
}

int main(int argc, char **argv) {
    cl = cl_open();
    SITUATION(linear);
    SITUATION(gated);
    SITUATION(rectangles);
    SITUATION(mappings);
    SITUATION(refused_unmap);
    SITUATION(svm);
    return 2;
}
