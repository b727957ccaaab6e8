/* Runs one recorded OpenCL launch, and compares its output with the recorded one. launch.h describes the launch.
 *
 *     ./reproduce [PART-OF-A-DEVICE-NAME]
 *
 * Exits with 0 if the output matches bit for bit, 1 if it differs or the kernel fails, and 2 if it cannot run. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "launch.h"
#include <CL/cl.h>
#include <signal.h>

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_int status;

static void check(cl_int code, const char *call) {
    if (code != CL_SUCCESS) give_up("%.*s failed with %d", (int)strcspn(call, "("), call, code);
}
#define CHECK(call) check(call, #call)
/* For a call that takes &status. */
#define CREATE(target, call) ((target) = (call), check(status, #call))

/* Without a wish, the recorded device if it is here, or else the first. */
static void choose_device(const char *wish) {
    enum { MOST = 32 };
    cl_platform_id platforms[MOST];
    cl_device_id devices[MOST], first = NULL;
    cl_uint platform_count, device_count;
    char name[1024];
    CHECK(clGetPlatformIDs(MOST, platforms, &platform_count));
    for (cl_uint p = 0; p < platform_count && p < MOST && !device; p++) {
        if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST, devices, &device_count)) continue;
        for (cl_uint d = 0; d < device_count && d < MOST && !device; d++) {
            CHECK(clGetDeviceInfo(devices[d], CL_DEVICE_NAME, sizeof name, name, NULL));
            if (strstr(name, wish ? wish : launch.device)) device = devices[d];
            if (!first) first = devices[d];
        }
    }
    if (!device && !wish) device = first;
    if (!device) give_up("there is no such OpenCL device");
    CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    printf("%s on %s\n", launch.title, name);
    fflush(stdout);
}

static cl_kernel build_kernel(void) {
    size_t bytes;
    const unsigned char *code = read_file(launch.code, &bytes);
    cl_program program;
    if (launch.form == SOURCE)
        CREATE(program, clCreateProgramWithSource(context, 1, (const char **)&code, &bytes, &status));
    else if (launch.form == INTERMEDIATE) CREATE(program, clCreateProgramWithIL(context, code, bytes, &status));
    else CREATE(program, clCreateProgramWithBinary(context, 1, &device, &bytes, &code, NULL, &status));
    cl_int built = clBuildProgram(program, 1, &device, launch.options, NULL, NULL);
    if (built != CL_SUCCESS) {
        CHECK(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes));
        char *log = allocate(bytes);
        CHECK(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, bytes, log, NULL));
        give_up("%s\nclBuildProgram failed with %d", log, built);
    }
    cl_kernel kernel;
    CREATE(kernel, clCreateKernel(program, launch.kernel, &status));
    return kernel;
}

static cl_mem create_image(const Buffer *buffer, cl_mem storage) {
    const size_t *sizes = buffer->image.sizes, *region = buffer->image.region;
    cl_image_format format = {buffer->image.order, buffer->image.channel_type};
    cl_image_desc description = {.image_type = buffer->image.type, .image_width = sizes[0], .image_height = sizes[1],
                                 .image_depth = sizes[2], .image_array_size = sizes[3], .buffer = storage};
    cl_mem image;
    size_t pixel;
    CREATE(image, clCreateImage(context, buffer->access, &format, &description, NULL, &status));
    CHECK(clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof pixel, &pixel, NULL));
    if (pixel * region[0] * region[1] * region[2] != buffer->bytes) give_up("%s has the wrong size", buffer->title);
    return image;
}

static void create_region(Region *region, const Buffer *buffer) {
    if (region->kind == IMAGE) {
        region->here = (uintptr_t)create_image(buffer, NULL);
    } else if (region->kind == ADDRESSED) {
        cl_device_svm_capabilities svm = 0;
        clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL);
        if (!svm) give_up("the device has no SVM");
        size_t lead = region->recorded % 128; /* It keeps its alignment. */
        if (!(svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER)) region->flags &= ~CL_MEM_SVM_FINE_GRAIN_BUFFER;
        if (!(svm & CL_DEVICE_SVM_ATOMICS)) region->flags &= ~CL_MEM_SVM_ATOMICS;
        char *start = clSVMAlloc(context, region->flags, lead + region->bytes, 0);
        if (!start) give_up("clSVMAlloc failed");
        region->here = (uintptr_t)(start + lead);
    } else {
        cl_mem whole;
        void *host = NULL;
        if (region->flags & CL_MEM_USE_HOST_PTR && posix_memalign(&host, 4096, region->bytes))
            give_up("cannot allocate %zu bytes", region->bytes);
        CREATE(whole, clCreateBuffer(context, region->flags, region->bytes, host, &status));
        region->here = (uintptr_t)whole;
    }
}

static void create_buffer(Buffer *buffer) {
    Region *region = &launch.regions[buffer->region];
    if (!region->here) create_region(region, buffer);
    buffer->here = region->here + (region->kind == ADDRESSED ? buffer->offset : 0);
    if (region->kind != BUFFER) return;
    cl_mem memory = (cl_mem)region->here;
    cl_buffer_region part = {buffer->offset, buffer->bytes};
    if (part.size != region->bytes || !(buffer->access & region->flags))
        CREATE(memory, clCreateSubBuffer(memory, buffer->access, CL_BUFFER_CREATE_TYPE_REGION, &part, &status));
    buffer->here = (uintptr_t)(buffer->image.type ? create_image(buffer, memory) : memory);
}

static bool is_svm(const Buffer *buffer) { return launch.regions[buffer->region].kind == ADDRESSED; }

static const size_t origin[3];

static void write_buffer(const Buffer *buffer, const void *bytes) {
    void *to = (void *)buffer->here;
    if (buffer->image.type)
        CHECK(clEnqueueWriteImage(queue, to, CL_TRUE, origin, buffer->image.region, 0, 0, bytes, 0, NULL, NULL));
    else if (is_svm(buffer)) CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, to, bytes, buffer->bytes, 0, NULL, NULL));
    else CHECK(clEnqueueWriteBuffer(queue, to, CL_TRUE, 0, buffer->bytes, bytes, 0, NULL, NULL));
}

static void read_buffer(const Buffer *buffer, void *bytes) {
    void *from = (void *)buffer->here;
    if (buffer->image.type)
        CHECK(clEnqueueReadImage(queue, from, CL_TRUE, origin, buffer->image.region, 0, 0, bytes, 0, NULL, NULL));
    else if (is_svm(buffer)) CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, bytes, from, buffer->bytes, 0, NULL, NULL));
    else CHECK(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, buffer->bytes, bytes, 0, NULL, NULL));
}

static void set_argument(cl_kernel kernel, cl_uint index, const Argument *argument) {
    cl_sampler sampler;
    switch (argument->kind) {
    case VALUE:
        patch_addresses(&launch, TO_HERE, 0, argument->value, argument->bytes);
        CHECK(clSetKernelArg(kernel, index, argument->bytes, argument->value));
        break;
    case MEMORY: {
        const Buffer *buffer = &launch.buffers[argument->buffer];
        if (is_svm(buffer)) CHECK(clSetKernelArgSVMPointer(kernel, index, (void *)buffer->here));
        else CHECK(clSetKernelArg(kernel, index, sizeof(cl_mem), &buffer->here));
        break;
    }
    case NO_MEMORY: CHECK(clSetKernelArg(kernel, index, sizeof(cl_mem), &(cl_mem){NULL})); break;
    case LOCAL: CHECK(clSetKernelArg(kernel, index, argument->bytes, NULL)); break;
    case SAMPLER:
        CREATE(sampler,
               clCreateSampler(context, argument->normalized, argument->addressing, argument->filter, &status));
        CHECK(clSetKernelArg(kernel, index, sizeof sampler, &sampler));
    }
}

/* The kernel may reach SVM through pointers that are stored in memory. */
static void announce_svm(cl_kernel kernel) {
    uint64_t *pointers = allocate(launch.region_count * sizeof *pointers);
    size_t count = 0;
    for (size_t at = 0; at < launch.region_count; at++)
        if (launch.regions[at].kind == ADDRESSED) pointers[count++] = launch.regions[at].here;
    if (count) CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, count * sizeof *pointers, pointers));
    free(pointers);
}

/* On a CPU device, a kernel's bad access is a signal in this process. */
static void report_crash(int signal) {
    static const char message[] = "The kernel faults: it crashed the process.\n";
    (void)signal;
    _exit(write(STDOUT_FILENO, message, sizeof message - 1) < 0 ? CANNOT_RUN : mismatch(&launch));
}

int main(int argc, char **argv) {
    enter_own_folder();
    choose_device(argc > 1 ? argv[1] : NULL);
    CREATE(context, clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    CREATE(queue, clCreateCommandQueue(context, device, 0, &status));
    cl_kernel kernel = build_kernel();
    for (size_t at = 0; at < launch.buffer_count; at++) create_buffer(&launch.buffers[at]);
    for (size_t at = 0; at < launch.argument_count; at++) set_argument(kernel, at, &launch.arguments[at]);
    announce_svm(kernel);
    restore_inputs(&launch);

    signal(SIGSEGV, report_crash);
    signal(SIGBUS, report_crash);
    cl_event done;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, launch.dimensions, launch.offset, launch.global,
                                 launch.local[0] ? launch.local : NULL, 0, NULL, &done));
    if ((status = clFinish(queue)) || (status = clWaitForEvents(1, &done))) {
        printf("The kernel faults: error %d.\n", status);
        return mismatch(&launch);
    }
    return check_outputs(&launch);
}
