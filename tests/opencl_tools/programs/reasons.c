/* One case for each reason. It prints the code of the call that holds the mistake. */
#include "cases.h"

static const char *SOURCE =
    "kernel void scale(global float *data, float factor, int count) {\n"
    "    if (get_global_id(0) < count) data[get_global_id(0)] *= factor;\n"
    "}\n"
    "kernel __attribute__((reqd_work_group_size(8, 1, 1))) void tiled(local float *tile) { tile[0] = 1; }\n";
static float host[1024];

static void result(cl_int code) { printf("%d\n", code); }
static cl_kernel kernel_named(const char *name) { return cl_kernel_of(cl_build(cl, SOURCE, NULL), name); }

static cl_kernel ready_kernel(void) {
    cl_kernel kernel = kernel_named("scale");
    cl_mem data = cl_buffer(cl, sizeof host, host);
    float factor = 2;
    int count = 1024;
    SET_ARG(kernel, 0, data);
    SET_ARG(kernel, 1, factor);
    SET_ARG(kernel, 2, count);
    return kernel;
}

static cl_int launch(cl_kernel kernel, cl_uint dimensions, const size_t *global, const size_t *local) {
    cl_int code = clEnqueueNDRangeKernel(cl.queue, kernel, dimensions, NULL, global, local, 0, NULL, NULL);
    CHECK(clFinish(cl.queue));
    return code;
}

static cl_int read_into_host(cl_command_queue queue, cl_mem buffer, size_t offset, size_t size) {
    return clEnqueueReadBuffer(queue, buffer, CL_TRUE, offset, size, host, 0, NULL, NULL);
}

/* The arguments went to another object of the same kernel. */
static void unset_arguments(void) {
    cl_kernel ready = ready_kernel();
    cl_kernel other = cl_kernel_of(INFO(cl_program, clGetKernelInfo, ready, CL_KERNEL_PROGRAM), "scale");
    float factor = 3;
    SET_ARG(other, 1, factor);
    result(launch(bug ? other : ready, 1, (size_t[]){64}, NULL));
}

static void uneven_groups(void) {
    cl_kernel kernel = ready_kernel();
    CHECK(launch(kernel, 1, (size_t[]){64}, (size_t[]){8}));
    result(launch(kernel, 1, (size_t[]){64}, (size_t[]){bug ? 7 : 8}));
}

static void large_group(void) {
    cl_kernel kernel = ready_kernel();
    size_t most = INFO(size_t, clGetKernelWorkGroupInfo, kernel, cl.device, CL_KERNEL_WORK_GROUP_SIZE);
    size_t local[] = {most / 4 + bug, 4};
    fprintf(stderr, "limit %zu\n", most);
    result(launch(kernel, 2, local, local));
}

static void long_group(void) {
    size_t most[3];
    CHECK(clGetDeviceInfo(cl.device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof most, most, NULL));
    size_t local[] = {1, bug ? most[1] + 1 : 2};
    fprintf(stderr, "limit %zu\n", most[1]);
    result(launch(ready_kernel(), 2, local, local));
}

static void required_group(void) {
    cl_kernel kernel = kernel_named("tiled");
    CHECK(clSetKernelArg(kernel, 0, 64, NULL));
    result(launch(kernel, 1, (size_t[]){64}, (size_t[]){bug ? 16 : 8}));
}

static void dimensions(void) { result(launch(ready_kernel(), bug ? 4 : 3, (size_t[]){1, 1, 1, 1}, NULL)); }
static void read_range(void) { result(read_into_host(cl.queue, cl_buffer(cl, 1000, host), 200, bug ? 804 : 800)); }

static void copy_range(void) {
    cl_mem from = cl_buffer(cl, 1000, host), to = cl_buffer(cl, 500, host);
    result(clEnqueueCopyBuffer(cl.queue, from, to, 0, 100, bug ? 500 : 400, 0, NULL, NULL));
}

static void copy_overlap(void) {
    cl_mem buffer = cl_buffer(cl, 1000, host);
    result(clEnqueueCopyBuffer(cl.queue, buffer, buffer, 0, bug ? 100 : 400, 400, 0, NULL, NULL));
}

static void rectangle_range(void) {
    size_t origin[] = {0, bug ? 7 : 6, 0}, zero[] = {0, 0, 0}, region[] = {100, 4, 1};
    cl_mem buffer = cl_buffer(cl, 1000, host);
    result(clEnqueueReadBufferRect(cl.queue, buffer, CL_TRUE, origin, zero, region, 100, 0, 0, 0, host, 0, NULL, NULL));
}

static void image_range(void) {
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_mem image = MADE(clCreateImage2D(cl.context, CL_MEM_COPY_HOST_PTR, &format, 16, 8, 0, host, &status));
    size_t origin[] = {0, bug ? 2 : 0, 0}, region[] = {16, 8, 1};
    result(clEnqueueReadImage(cl.queue, image, CL_TRUE, origin, region, 0, 0, host, 0, NULL, NULL));
}

static void sub_buffer(size_t origin, size_t size) {
    cl_int code;
    cl_buffer_region region = {origin, size};
    clCreateSubBuffer(cl_buffer(cl, 4096, host), 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &code);
    result(code);
}

static void sub_buffer_range(void) { sub_buffer(2048, bug ? 2052 : 2048); }

static void sub_buffer_alignment(void) {
    fprintf(stderr, "limit %u\n", INFO(cl_uint, clGetDeviceInfo, cl.device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8);
    sub_buffer(bug ? 4 : 1024, 64);
}

static void scalar_size(void) {
    double factor = 2;
    result(clSetKernelArg(kernel_named("scale"), 1, bug ? sizeof(double) : sizeof(float), &factor));
}

static void pointer_size(void) {
    cl_mem data = cl_buffer(cl, sizeof host, host);
    result(clSetKernelArg(kernel_named("scale"), 0, bug ? sizeof(float) : sizeof data, &data));
}

static void argument_index(void) { result(clSetKernelArg(kernel_named("scale"), bug ? 3 : 2, sizeof(int), host)); }
static void local_value(void) { result(clSetKernelArg(kernel_named("tiled"), 0, 64, bug ? host : NULL)); }
static void null_handle(void) { result(read_into_host(cl.queue, bug ? NULL : cl_buffer(cl, 64, host), 0, 64)); }

/* PoCL reads a handle's fields, so the stray one points to memory that can be read. */
static void unknown_handle(void) {
    static char zeros[4096];
    result(read_into_host(cl.queue, bug ? (cl_mem)zeros : cl_buffer(cl, 64, host), 0, 64));
}

static void wrong_kind(void) {
    cl_event event = MADE(clCreateUserEvent(cl.context, &status));
    cl_mem buffer = cl_buffer(cl, 64, host);
    CHECK(clSetUserEventStatus(event, CL_COMPLETE));
    result(clEnqueueReadBuffer(cl.queue, bug ? (cl_mem)event : buffer, CL_TRUE, 0, 64, host, 0, NULL, NULL));
}

/* PoCL reads the freed object, so run this with MALLOC_PERTURB_ to have it refused. */
static void released_handle(void) {
    cl_mem buffer = cl_buffer(cl, 64, host);
    if (bug) CHECK(clReleaseMemObject(buffer));
    result(read_into_host(cl.queue, buffer, 0, 64));
}

static void other_context(void) {
    Cl other = cl_open();
    result(read_into_host(bug ? other.queue : cl.queue, cl_buffer(cl, 64, host), 0, 64));
}

static void wait_list(void) {
    cl_event event = NULL;
    if (!bug) CHECK(clEnqueueMarkerWithWaitList(cl.queue, 0, NULL, &event));
    result(clEnqueueMarkerWithWaitList(cl.queue, 1, &event, NULL));
}

static void kernel_name(void) {
    cl_int code;
    clCreateKernel(cl_build(cl, SOURCE, NULL), bug ? "Scale" : "scale", &code);
    result(code);
}

static void not_built(void) {
    cl_int code;
    cl_program program = MADE(clCreateProgramWithSource(cl.context, 1, &SOURCE, NULL, &status));
    if (!bug) CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    clCreateKernel(program, "scale", &code);
    result(code);
}

static void built_again(void) {
    cl_program program = cl_build(cl, SOURCE, NULL);
    cl_kernel kernel = cl_kernel_of(program, "scale");
    if (!bug) CHECK(clReleaseKernel(kernel));
    result(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
}

static void short_answer(void) {
    result(clGetDeviceInfo(cl.device, CL_DEVICE_MAX_WORK_GROUP_SIZE, bug ? sizeof(int) : sizeof(size_t), host, NULL));
}

static void build_log(void) {
    const char *source = "kernel void fill(global int *out) { out[0] = ANSWER; }";
    cl_program program = MADE(clCreateProgramWithSource(cl.context, 1, &source, NULL, &status));
    result(clBuildProgram(program, 0, NULL, bug ? "-DANSWR=42" : "-DANSWER=42", NULL, NULL));
}

static void host_access(void) {
    cl_mem_flags flags = CL_MEM_COPY_HOST_PTR | (bug ? CL_MEM_HOST_WRITE_ONLY : CL_MEM_HOST_READ_ONLY);
    result(read_into_host(cl.queue, MADE(clCreateBuffer(cl.context, flags, 64, host, &status)), 0, 64));
}

static void host_pointer(void) {
    cl_int code;
    clCreateBuffer(cl.context, bug ? CL_MEM_READ_ONLY : CL_MEM_COPY_HOST_PTR, 64, host, &code);
    result(code);
}

static void allocate(size_t bytes) {
    cl_int code;
    cl_buffer(cl, 1 << 20, NULL);
    cl_buffer(cl, 3 << 20, NULL);
    clCreateBuffer(cl.context, 0, bytes, NULL, &code);
    result(code);
}

static void too_large(void) { allocate(bug ? (size_t)1 << 50 : 64); }
/* With as_gpu.c. */
static void out_of_memory(void) { allocate(bug ? 7 << 20 : 64); }

static void no_profiling(void) {
    cl_command_queue queue = MADE(clCreateCommandQueue(cl.context, cl.device, bug ? 0 : CL_QUEUE_PROFILING_ENABLE, &status));
    cl_event event;
    cl_ulong end;
    CHECK(clEnqueueReadBuffer(queue, cl_buffer(cl, 64, host), CL_TRUE, 0, 64, host, 0, NULL, &event));
    CHECK(clFinish(queue));
    result(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
}

RUN_CASES(CASE(unset_arguments), CASE(uneven_groups), CASE(large_group), CASE(long_group), CASE(required_group),
          CASE(dimensions), CASE(read_range), CASE(copy_range), CASE(copy_overlap), CASE(rectangle_range),
          CASE(image_range), CASE(sub_buffer_range), CASE(sub_buffer_alignment), CASE(scalar_size), CASE(pointer_size),
          CASE(argument_index), CASE(local_value), CASE(null_handle), CASE(unknown_handle), CASE(wrong_kind),
          CASE(released_handle), CASE(other_context), CASE(wait_list), CASE(kernel_name), CASE(not_built),
          CASE(build_log), CASE(host_access), CASE(host_pointer), CASE(too_large), CASE(out_of_memory), CASE(no_profiling),
          CASE(built_again), CASE(short_answer))
