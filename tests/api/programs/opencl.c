/* Exports each kind of OpenCL memory, and prints each result. */
#include "cl.h"
#include <gputap.h>

#define SHOW(label, call) printf("%s %d\n", label, call)

int main(void) {
    Cl cl = cl_open();
    cl.queue = MADE(clCreateCommandQueue(cl.context, cl.device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, &status));
    const char *source = "kernel void triple(global uint *out) { out[get_global_id(0)] = 3 * get_global_id(0); }";
    cl_kernel kernel = cl_kernel_of(cl_build(cl, source, NULL), "triple");

    /* More than one piece, and the kernel has not been waited for. */
    size_t count = 2100 * 2000;
    cl_mem large = cl_buffer(cl, count * 4, NULL);
    SET_ARG(kernel, 0, large);
    cl_launch(cl, kernel, count);
    SHOW("large", gputap_export_cl(cl.queue, large, 2100, 2000, 4, "large.dump"));
    SHOW("past the end", gputap_export_cl(cl.queue, large, 2100, 2001, 4, "bad.dump"));
    SHOW("null", gputap_export_cl(cl.queue, NULL, 1, 1, 4, "bad.dump"));

    cl_buffer_region region = {4096, 16};
    cl_mem part = MADE(clCreateSubBuffer(large, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status));
    SHOW("part", gputap_export_cl(cl.queue, part, 4, 1, 4, "part.dump"));
    SHOW("past the part", gputap_export_cl(cl.queue, part, 5, 1, 4, "bad.dump"));

    cl_uint values[12] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    cl_mem_flags flags = CL_MEM_HOST_NO_ACCESS | CL_MEM_COPY_HOST_PTR;
    cl_mem hidden = MADE(clCreateBuffer(cl.context, flags, sizeof values, values, &status));
    SHOW("hidden", gputap_export_cl(cl.queue, hidden, 3, 1, 4, "hidden.dump"));

    /* Two layers of two rows, each row with a pixel of padding. */
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D_ARRAY, 2, 2, 0, 2, 12, 24};
    cl_mem image = MADE(clCreateImage(cl.context, CL_MEM_USE_HOST_PTR, &format, &shape, values, &status));
    SHOW("image", gputap_export_cl(cl.queue, image, 2, 4, 4, "image.dump"));
    SHOW("past the image", gputap_export_cl(cl.queue, image, 3, 4, 4, "bad.dump"));
    return 0;
}
