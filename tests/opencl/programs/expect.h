/* A program that includes this says what its dumps must be, from the kernels' arithmetic done on the host: a JSON line
 * for each, and a file in the dump format. Its first argument picks one of its situations. */
#pragma once
#include "cl.h"
#include <unistd.h>

static int process = 1, launches;

static inline void expect(int arg, const char *when, const char *type, unsigned width, unsigned height, unsigned size,
                          const void *data) {
    char path[64];
    snprintf(path, sizeof path, "expected-%d-%d-%d-%s", process, launches, arg, when);
    FILE *file = fopen(path, "wb");
    fwrite((unsigned[]){width, height, size}, 4, 3, file);
    fwrite(data, (size_t)width * height, size, file);
    fclose(file);
    printf("{\"process\":%d,\"launch\":%d,\"arg\":%d,\"when\":\"%s\",\"type\":\"%s\",\"file\":\"%s\"}\n", process,
           launches, arg, when, type, path);
    fflush(stdout);
}

static inline void expect_unchanged(int arg, const char *type, unsigned count, unsigned size, const void *data) {
    expect(arg, "before", type, count, 1, size, data);
    expect(arg, "after", type, count, 1, size, data);
}

static const char *const BUMP = "kernel void bump(global uint *data, uint add) {"
                                "    data[get_global_id(0)] = data[get_global_id(0)] * 3 + add;"
                                "}";

/* The next launch is of `bump`, on all of a buffer that equals `mirror`. */
static inline void expect_bump(unsigned *mirror, size_t count, unsigned add) {
    launches++;
    expect(0, "before", "u32", count, 1, 4, mirror);
    for (size_t i = 0; i < count; i++) mirror[i] = mirror[i] * 3 + add;
    expect(0, "after", "u32", count, 1, 4, mirror);
}

/* `after` may be NULL. The caller owns the event. */
static inline cl_event bump(cl_command_queue queue, cl_kernel kernel, cl_mem buffer, size_t count, unsigned add,
                            cl_event after) {
    cl_event done;
    if (buffer) SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, add);
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, !!after, after ? &after : NULL, &done));
    return done;
}

static inline cl_kernel bump_kernel(Cl cl) {
    return cl_kernel_of(cl_build(cl, BUMP, NULL), "bump");
}

static inline unsigned *counting(size_t count) {
    unsigned *values = aligned_alloc(4096, (count * 4 + 4095) / 4096 * 4096);
    for (size_t i = 0; i < count; i++) values[i] = i;
    return values;
}

#define REQUIRE(condition) check_status(!(condition), #condition, __FILE__, __LINE__)
#define SITUATION(name) if (!strcmp(argv[1], #name)) return name(), 0
