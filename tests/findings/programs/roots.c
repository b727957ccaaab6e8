/* Does what its arguments say, in order:
 *   good=N     N launches of `root` that make no NaN     bad        one that makes NaNs
 *   other      a launch of `other_root` that makes NaNs  error      a call that fails
 *   probes     calls that fail in healthy programs       sh=COMMAND a shell command
 *   limit=N    no file may grow past N bytes             kill       SIGKILL
 *   short      a query with too little room              _exit      a launch, and no wait or exit handler
 *   early      asks for unfinished commands' times       poll       the same, and again once they have finished */
#include "cl.h"
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static const char *SOURCE = "kernel void root(global float *out, float x) { out[get_global_id(0)] = sqrt(x); }"
                            "kernel void other_root(global float *out, float x) { out[get_global_id(0)] = sqrt(x); }";
static Cl cl;

static void launch(cl_program program, const char *name, float x, int times) {
    cl_kernel kernel = cl_kernel_of(program, name);
    cl_mem out = cl_buffer(cl, 4 * sizeof(float), (float[4]){0});
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, x);
    while (times--) {
        cl_launch(cl, kernel, 4);
        CHECK(clFinish(cl.queue));
    }
}

static void probes(void) {
    cl_device_id device;
    if (clGetDeviceIDs(cl.platform, CL_DEVICE_TYPE_ACCELERATOR, 1, &device, NULL) != CL_DEVICE_NOT_FOUND) exit(98);
    if (clReleaseMemObject(NULL) == CL_SUCCESS) exit(98);
    /* CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV */
    if (clGetDeviceInfo(cl.device, 0x4000, sizeof(cl_uint), &(cl_uint){0}, NULL) != CL_INVALID_VALUE) exit(98);
}

static int has_time(cl_event event, cl_uint which) {
    return clGetEventProfilingInfo(event, which, sizeof(cl_ulong), &(cl_ulong){0}, NULL) == CL_SUCCESS;
}

static void ask_for_times(cl_program program, int polls) {
    cl_command_queue queue = MADE(clCreateCommandQueue(cl.context, cl.device, CL_QUEUE_PROFILING_ENABLE, &status));
    cl_event gate = MADE(clCreateUserEvent(cl.context, &status)), held[2];
    cl_mem buffer = cl_buffer(cl, 4, NULL);
    for (int at = 0; at < 2; at++) CHECK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 4, "abc", 1, &gate, held + at));
    for (int round = 0; round < 3; round++) {
        for (int at = 0; at < 2; at++)
            if (has_time(held[at], CL_PROFILING_COMMAND_START)) exit(98);
        launch(program, "root", 1, 1);
    }
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));
    /* Neither another event's start nor this one's end is what the program has missed. */
    if (!has_time(held[0], CL_PROFILING_COMMAND_START) || !has_time(held[1], CL_PROFILING_COMMAND_END)) exit(98);
    if (polls && !has_time(held[1], CL_PROFILING_COMMAND_START)) exit(98);
}

static void leave_at_once(cl_program program) {
    cl_kernel kernel = cl_kernel_of(program, "root");
    cl_mem out = cl_buffer(cl, 4 * sizeof(float), NULL);
    cl_event never = MADE(clCreateUserEvent(cl.context, &status));
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, (float){-1});
    CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, &(size_t){4}, NULL, 1, &never, NULL));
    _exit(0);
}

int main(int argc, char **argv) {
    cl = cl_open();
    cl_program program = cl_build(cl, SOURCE, NULL);
    while (*++argv) {
        const char *word = *argv, *value = strchr(word, '=') ? strchr(word, '=') + 1 : "";
        if (!strncmp(word, "good=", 5)) launch(program, "root", 4, atoi(value));
        else if (!strcmp(word, "bad")) launch(program, "root", -1, 1);
        else if (!strcmp(word, "other")) launch(program, "other_root", -1, 1);
        else if (!strcmp(word, "error")) clCreateBuffer(cl.context, 0, 0, NULL, NULL);
        else if (!strcmp(word, "probes")) probes();
        else if (!strncmp(word, "sh=", 3)) CHECK(system(value));
        else if (!strncmp(word, "limit=", 6)) CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){atoi(value), atoi(value)}));
        else if (!strcmp(word, "kill")) raise(SIGKILL);
        else if (!strcmp(word, "short")) clGetDeviceInfo(cl.device, CL_DEVICE_TYPE, 1, &(char){0}, NULL);
        else if (!strcmp(word, "early") || !strcmp(word, "poll")) ask_for_times(program, *word == 'p');
        else if (!strcmp(word, "_exit")) leave_at_once(program);
        else exit(97);
    }
    return 0;
}
