/* How a launch is described, and how its data are read and checked. */
#pragma once
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Exit statuses. */
enum { MATCHES, DIFFERS, CANNOT_RUN };

/* One allocation. Buffers that overlapped in the recorded program share one. */
typedef struct {
    /* ADDRESSED is CUDA memory or SVM; a VARIABLE belongs to the CUDA module. */
    enum { BUFFER, IMAGE, ADDRESSED, VARIABLE } kind;
    const char *symbol;
    size_t bytes;
    bool read_only;
    /* OpenCL's cl_mem_flags. */
    uint64_t flags;
    /* Its address in the recorded program, if it had one, and its address or handle here. */
    uint64_t recorded, here;
} Region;

typedef struct {
    const char *title;
    size_t region, offset, bytes;
    /* The rest of an element is padding, as in a float3. */
    size_t element_bytes, used_bytes;
    /* Of OpenCL's cl_mem_flags, those that say what a kernel may do. */
    uint64_t access;
    /* Files of raw bytes. There is no `after` if the recorded launch left none. */
    const char *before, *after;
    struct {
        unsigned type, order, channel_type;
        /* Width, height, depth and layers; and the region that covers them. */
        size_t sizes[4], region[3];
    } image;
    /* Its address or handle here. */
    uint64_t here;
} Buffer;

typedef struct {
    const char *name;
    enum { VALUE, MEMORY, NO_MEMORY, LOCAL, SAMPLER } kind;
    size_t bytes, buffer;
    unsigned char *value;
    unsigned normalized, addressing, filter;
} Argument;

typedef struct {
    int id, value;
} FunctionAttribute;

/* CUlaunchAttribute. */
typedef struct {
    unsigned id;
    _Alignas(8) char value[64];
} LaunchAttribute;

typedef struct {
    const char *title, *device, *code, *options, *kernel;
    enum { SOURCE, INTERMEDIATE, BINARY } form;
    /* For CUDA, `global` is the grid and `local` the block. */
    size_t dimensions, global[3], local[3], offset[3], shared_bytes;
    /* It faulted, or the program ended before it did. */
    bool unfinished;
    /* If it was not captured: what its inputs are taken to have been. */
    const char *assumed;
    Region *regions;
    Buffer *buffers;
    Argument *arguments;
    FunctionAttribute *function_attributes;
    LaunchAttribute *launch_attributes;
    size_t region_count, buffer_count, argument_count, function_attribute_count, launch_attribute_count;
} Launch;

/* The status of a difference or a fault, which inputs that were only assumed may be to blame for. */
static int mismatch(const Launch *launch) { return launch->assumed ? CANNOT_RUN : DIFFERS; }

/* reproduce.c defines these. */
static void write_buffer(const Buffer *buffer, const void *bytes);
static void read_buffer(const Buffer *buffer, void *bytes);

__attribute__((noreturn, format(printf, 1, 2))) static void give_up(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    exit(CANNOT_RUN);
}

static void *allocate(size_t bytes) {
    void *memory = calloc(bytes + 1, 1);
    if (!memory) give_up("cannot allocate %zu bytes", bytes);
    return memory;
}

/* The files are beside the program, wherever it is started from. */
static void enter_own_folder(void) {
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof path - 1) < 0) return;
    strrchr(path, '/')[1] = 0;
    if (chdir(path)) give_up("cannot enter the program's folder: %s", strerror(errno));
}

/* The content is followed by a NUL. */
static unsigned char *read_file(const char *name, size_t *bytes) {
    FILE *file = fopen(name, "rb");
    if (!file || fseek(file, 0, SEEK_END)) give_up("cannot read %s: %s", name, strerror(errno));
    unsigned char *content = allocate(*bytes = ftell(file));
    rewind(file);
    if (fread(content, 1, *bytes, file) != *bytes) give_up("cannot read %s", name);
    fclose(file);
    return content;
}

static unsigned char *read_data(const char *name, const Buffer *buffer) {
    size_t bytes;
    unsigned char *content = read_file(name, &bytes);
    if (bytes != buffer->bytes) give_up("%s has %zu bytes instead of %zu", name, bytes, buffer->bytes);
    return content;
}

typedef enum { TO_HERE, TO_RECORDED } Direction;

/* Rewrites each aligned word that points into a region that moved, or to its end. `address` is that of `data`. */
static void patch_addresses(const Launch *launch, Direction direction, uint64_t address, unsigned char *data,
                            size_t bytes) {
    const Region *first = launch->regions;
    bool moved = false;
    for (size_t at = 0; at < launch->region_count; at++)
        moved |= first[at].recorded && first[at].recorded != first[at].here;
    for (size_t at = -address % 8; moved && at + 8 <= bytes; at += 8) {
        uint64_t word;
        memcpy(&word, data + at, 8);
        for (const Region *region = first; region < first + launch->region_count; region++) {
            uint64_t offset = word - (direction == TO_HERE ? region->recorded : region->here);
            if (!region->recorded || offset > region->bytes) continue;
            memcpy(data + at, &(uint64_t){offset + (direction == TO_HERE ? region->here : region->recorded)}, 8);
            if (offset < region->bytes) break; /* One region's end may be another's start. */
        }
    }
}

static uint64_t recorded_address(const Launch *launch, const Buffer *buffer) {
    return launch->regions[buffer->region].recorded + buffer->offset;
}

static void restore_inputs(const Launch *launch) {
    if (launch->assumed) printf("It was not captured, so this is assumed: %s.\n", launch->assumed), fflush(stdout);
    for (size_t at = 0; at < launch->buffer_count; at++) {
        const Buffer *buffer = &launch->buffers[at];
        unsigned char *input = read_data(buffer->before, buffer);
        patch_addresses(launch, TO_HERE, recorded_address(launch, buffer), input, buffer->bytes);
        write_buffer(buffer, input);
        free(input);
    }
}

static void print_element(const char *label, const unsigned char *element, size_t bytes) {
    printf("    %s bytes:", label);
    for (size_t at = 0; at < bytes; at++) printf(" %02x", element[at]);
    putchar('\n');
}

static bool output_differs(const Launch *launch, const Buffer *buffer) {
    unsigned char *recorded = read_data(buffer->after, buffer), *output = allocate(buffer->bytes);
    read_buffer(buffer, output);
    patch_addresses(launch, TO_RECORDED, recorded_address(launch, buffer), output, buffer->bytes);
    size_t size = buffer->element_bytes, count = 0, first = 0;
    for (size_t at = 0; at + size <= buffer->bytes; at += size)
        if (memcmp(recorded + at, output + at, buffer->used_bytes) && !count++) first = at;
    if (count) {
        printf("  %s differs in %zu of %zu elements, first at element %zu\n", buffer->title, count,
               buffer->bytes / size, first / size);
        print_element("recorded", recorded + first, buffer->used_bytes);
        print_element("replayed", output + first, buffer->used_bytes);
    }
    free(recorded);
    free(output);
    return count;
}

/* Returns the exit status. */
static int check_outputs(const Launch *launch) {
    size_t compared = 0, differing = 0, unknown = 0;
    for (size_t at = 0; at < launch->buffer_count; at++) {
        const Buffer *buffer = &launch->buffers[at];
        if (buffer->after) compared++, differing += output_differs(launch, buffer);
        else unknown += !launch->regions[buffer->region].read_only;
    }
    if (!differing && (unknown || !compared)) {
        puts("The kernel finishes, but its recorded output is missing.");
        return launch->unfinished ? MATCHES : CANNOT_RUN;
    }
    if (differing) printf("The output differs from the recorded one in %zu of %zu buffers.\n", differing, compared);
    else printf("The output matches bit for bit in %zu of %zu buffers.\n", compared, launch->buffer_count);
    return differing ? mismatch(launch) : MATCHES;
}
