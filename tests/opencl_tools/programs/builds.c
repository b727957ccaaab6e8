/* Programs that are made in each way. Each case prints what its kernel computes, which is 42. */
#include "cases.h"

/* Only the first 33 bytes of the first count. */
static const char *PARTS[] = {"#warning the answer may be wrong\nIGNORED", "kernel void answer(global int *out) { out[0] = SIX * 7; }\n"};

static cl_program source(void) { return MADE(clCreateProgramWithSource(cl.context, 2, PARTS, (size_t[]){33, 0}, &status)); }

static cl_program built(void) {
    cl_program program = source();
    CHECK(clBuildProgram(program, 0, NULL, bug ? "-DFIVE=5" : "-DSIX=6", NULL, NULL));
    return program;
}

static void run(cl_program program) {
    int answer;
    cl_kernel kernel = cl_kernel_of(program, "answer");
    cl_mem out = cl_buffer(cl, sizeof answer, NULL);
    CHECK(clReleaseProgram(program));
    SET_ARG(kernel, 0, out);
    cl_launch(cl, kernel, 1);
    cl_read(cl, out, sizeof answer, &answer);
    printf("%d\n", answer);
}

static void once(void) { run(built()); }

static void twice(void) {
    run(built());
    run(built());
}

static void linked(void) {
    cl_program object = source();
    CHECK(clCompileProgram(object, 0, NULL, "-DSIX=6", 0, NULL, NULL, NULL, NULL));
    run(MADE(clLinkProgram(cl.context, 0, NULL, NULL, 1, &object, NULL, NULL, &status)));
}

/* From the file `binary`. */
static void from_binary(void) {
    static unsigned char binary[1 << 22];
    size_t size = fread(binary, 1, sizeof binary, fopen("binary", "rb"));
    const unsigned char *binaries[] = {binary};
    cl_program program = MADE(clCreateProgramWithBinary(cl.context, 1, &cl.device, &size, binaries, NULL, &status));
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    run(program);
}

RUN_CASES(CASE(once), CASE(twice), CASE(linked), CASE(from_binary))
