/* Programs that use memory which nothing wrote. */
#include "cases.h"

static const char *SOURCE =
    "kernel void ones(global float *out) { out[get_global_id(0)] = 1; }\n"
    "kernel void root(global const float *in, global float *out) { out[get_global_id(0)] = sqrt(in[get_global_id(0)]); }\n"
    "kernel void add(global float *sum) { sum[get_global_id(0)] += 1; }\n"
    "kernel void pixel(read_only image2d_t in, global float4 *out) { out[0] = read_imagef(in, (int2)(0, 0)); }\n";
static float host[256];

static void launch(const char *name, cl_mem first, cl_mem second, size_t items) {
    cl_kernel kernel = cl_kernel_of(cl_build(cl, SOURCE, NULL), name);
    SET_ARG(kernel, 0, first);
    if (second) SET_ARG(kernel, 1, second);
    cl_launch(cl, kernel, items);
}

static cl_mem fresh(void) { return cl_buffer(cl, sizeof host, NULL); }

static void use(cl_mem in) {
    launch("root", in, fresh(), 256);
    CHECK(clFinish(cl.queue));
}

static void forgotten_upload(void) {
    cl_mem in = fresh();
    if (!bug) CHECK(clEnqueueWriteBuffer(cl.queue, in, CL_FALSE, 0, sizeof host, host, 0, NULL, NULL));
    use(in);
}

static void forgotten_mapping(void) {
    cl_mem in = MADE(clCreateBuffer(cl.context, CL_MEM_ALLOC_HOST_PTR, sizeof host, NULL, &status));
    if (!bug) {
        float *mapped = MADE(clEnqueueMapBuffer(cl.queue, in, CL_TRUE, CL_MAP_WRITE, 0, sizeof host, 0, NULL, NULL, &status));
        memcpy(mapped, host, sizeof host);
        CHECK(clEnqueueUnmapMemObject(cl.queue, in, mapped, 0, NULL, NULL));
    }
    use(in);
}

static void forgotten_kernel(void) {
    cl_mem in = fresh();
    if (!bug) launch("ones", in, NULL, 256);
    use(in);
}

static void forgotten_image(void) {
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_mem in = MADE(clCreateImage2D(cl.context, CL_MEM_READ_ONLY, &format, 8, 8, 0, NULL, &status));
    if (!bug) CHECK(clEnqueueWriteImage(cl.queue, in, CL_TRUE, (size_t[]){0, 0, 0}, (size_t[]){8, 8, 1}, 0, 0, host, 0, NULL, NULL));
    launch("pixel", in, fresh(), 1);
    CHECK(clFinish(cl.queue));
}

/* The last six elements are left out. */
static cl_mem short_output(void) {
    cl_mem out = fresh();
    launch("ones", out, NULL, bug ? 250 : 256);
    return out;
}

static void blocking_read(void) { cl_read(cl, short_output(), sizeof host, host); }

static void later_read(void) {
    CHECK(clEnqueueReadBuffer(cl.queue, short_output(), CL_FALSE, 512, 512, host, 0, NULL, NULL));
    CHECK(clFinish(cl.queue));
}

static void mapped_read(void) {
    MADE(clEnqueueMapBuffer(cl.queue, short_output(), CL_TRUE, CL_MAP_READ, 0, sizeof host, 0, NULL, NULL, &status));
}

/* The twin maps the same bytes in order to fill them. */
static void mapped_to_fill(void) {
    cl_mem out = fresh();
    launch("ones", out, NULL, 250);
    cl_map_flags access = CL_MAP_READ | (bug ? 0 : CL_MAP_WRITE);
    MADE(clEnqueueMapBuffer(cl.queue, out, CL_TRUE, access, 0, sizeof host, 0, NULL, NULL, &status));
}

/* Rows of 16 floats. The twin reads the ten columns that the last row has too. */
static void read_rectangle(cl_bool blocking) {
    cl_mem out = fresh();
    launch("ones", out, NULL, 250);
    size_t zero[] = {0, 0, 0}, region[] = {bug ? 64 : 40, 16, 1};
    CHECK(clEnqueueReadBufferRect(cl.queue, out, blocking, zero, zero, region, 64, 0, 0, 0, host, 0, NULL, NULL));
    CHECK(clFinish(cl.queue));
}

static void rectangle_read(void) { read_rectangle(CL_TRUE); }
static void later_rectangle_read(void) { read_rectangle(CL_FALSE); }

/* The last of 8 rows of 8 pixels of 16 bytes is left out. */
static void image_read(void) {
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_mem image = MADE(clCreateImage2D(cl.context, 0, &format, 8, 8, 0, NULL, &status));
    size_t zero[] = {0, 0, 0};
    CHECK(clEnqueueWriteImage(cl.queue, image, CL_TRUE, zero, (size_t[]){8, 8 - bug, 1}, 0, 0, host, 0, NULL, NULL));
    CHECK(clEnqueueReadImage(cl.queue, image, CL_TRUE, (size_t[]){2, 0, 0}, (size_t[]){4, 8, 1}, 0, 0, host, 0, NULL, NULL));
}

static float *short_svm(void) {
    float *out = clSVMAlloc(cl.context, CL_MEM_READ_WRITE, sizeof host, 0);
    cl_kernel kernel = cl_kernel_of(cl_build(cl, SOURCE, NULL), "ones");
    CHECK(clSetKernelArgSVMPointer(kernel, 0, out));
    cl_launch(cl, kernel, bug ? 250 : 256);
    return out;
}

static void svm_map(void) { CHECK(clEnqueueSVMMap(cl.queue, CL_TRUE, CL_MAP_READ, short_svm(), sizeof host, 0, NULL, NULL)); }

static void svm_copy(void) {
    CHECK(clEnqueueSVMMemcpy(cl.queue, CL_FALSE, host, short_svm() + 128, 512, 0, NULL, NULL));
    CHECK(clFinish(cl.queue));
}

static void accumulator(void) {
    cl_mem sum = fresh();
    float zero = 0;
    if (!bug) CHECK(clEnqueueFillBuffer(cl.queue, sum, &zero, sizeof zero, 0, sizeof host, 0, NULL, NULL));
    launch("add", sum, NULL, 256);
    cl_read(cl, sum, sizeof host, host);
}

RUN_CASES(CASE(forgotten_upload), CASE(forgotten_mapping), CASE(forgotten_kernel), CASE(forgotten_image), CASE(blocking_read),
          CASE(later_read), CASE(mapped_read), CASE(rectangle_read), CASE(later_rectangle_read), CASE(image_read),
          CASE(mapped_to_fill), CASE(svm_map), CASE(svm_copy), CASE(accumulator))
