/* Bad arguments beside good objects, which get further into the driver and into gputap than bad objects do. Prints each
 * result, and then shows that the objects still work. */
#include "gpu.h"

#define SHOW(call) printf("%s: %d\n", #call, (int)(intptr_t)(call))
static void *const WILD = (void *)8;

int main(void) {
    setlinebuf(stdout);
    gpu_open();
    Lane lane = lane_open(8, 8);
    float host[8];
#ifdef CUDA
    void *wild_inside[] = {&(uint64_t){0xdead0000}, &(float){1}, &(int){0}};
    SHOW(cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, lane.stream, NULL, NULL));
    SHOW(cuLaunchKernel(kernel, 0, 1, 1, 32, 1, 1, 0, lane.stream, wild_inside, NULL));
    SHOW(cuLaunchKernel(kernel, 1, 1, 1, 1 << 20, 1, 1, 0, lane.stream, WILD, NULL));
    SHOW(cuLaunchKernel(NULL, 1, 1, 1, 32, 1, 1, 0, lane.stream, WILD, WILD));
    SHOW(cuMemcpyDtoHAsync_v2(host, lane.memory, 1 << 30, lane.stream));
    SHOW(cuMemcpyDtoHAsync_v2(host, 8, 4, lane.stream));
    SHOW(cuMemAlloc_v2(&(uint64_t){0}, -1));
    SHOW(cuMemAlloc_v2(NULL, 4));
#else
    cl_command_queue queue = lane.cl.queue;
    size_t eight = 8, three = 3;
    cl_int status;
    SHOW(clSetKernelArg(lane.kernel, -1, 8, WILD));
    SHOW(clSetKernelArg(lane.kernel, 0, -1, WILD));
    SHOW(clSetKernelArg(lane.kernel, 0, 0, NULL));
    SHOW(clEnqueueNDRangeKernel(queue, lane.kernel, -1, WILD, WILD, WILD, 0, NULL, NULL));
    SHOW(clEnqueueNDRangeKernel(queue, lane.kernel, 1, NULL, &eight, &three, 0, NULL, WILD));
    SHOW(clEnqueueNDRangeKernel(queue, lane.kernel, 1, NULL, &eight, NULL, 0, WILD, NULL));
    SHOW(clEnqueueNDRangeKernel(queue, lane.kernel, 1, NULL, &eight, NULL, 1, &(cl_event){NULL}, NULL));
    SHOW(clEnqueueReadBuffer(queue, lane.memory, CL_TRUE, 4, 1 << 30, WILD, 0, NULL, NULL));
    SHOW(clEnqueueReadBuffer(queue, NULL, CL_TRUE, 0, 4, host, -1, WILD, WILD));
    SHOW(clEnqueueWriteBuffer(queue, lane.memory, CL_TRUE, 0, 4, NULL, 0, NULL, NULL));
    SHOW(clEnqueueFillBuffer(queue, lane.memory, WILD, -1, 0, 4, 0, NULL, NULL));
    SHOW((clCreateBuffer(shared.context, CL_MEM_COPY_HOST_PTR, -1, WILD, &status), status));
    SHOW((clCreateBuffer(shared.context, CL_MEM_READ_WRITE, 4, WILD, &status), status));
    SHOW((clCreateBuffer(shared.context, -1, 4, NULL, &status), status));
    SHOW((clCreateSubBuffer(lane.memory, 0, -1, WILD, &status), status));
    SHOW((clCreateSubBuffer(lane.memory, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 33}, &status), status));
    SHOW((clCreateImage(shared.context, 0, NULL, NULL, WILD, &status), status));
    SHOW((clCreateProgramWithSource(shared.context, 0, WILD, WILD, &status), status));
    SHOW((clCreateProgramWithSource(shared.context, 1, &(const char *){NULL}, NULL, &status), status));
    SHOW((clCreateKernel(program, NULL, &status), status));
    SHOW((clCreateKernel(program, "\033[2J../../name", &status), status));
    SHOW(clBuildProgram(program, 3, NULL, WILD, NULL, NULL));
    SHOW(clGetMemObjectInfo(lane.memory, CL_MEM_SIZE, 1, WILD, NULL));
    SHOW(clWaitForEvents(0, WILD));
#endif
    lane_launch(&lane);
    printf("%g\n", lane_read(&lane));
    return 0;
}
