/* `streams CASE IMAGE`: CUDA launches that wait for each other, or fail to. The comments give the launches' numbers. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cuInit(unsigned), cuCtxCreate_v2(void **, unsigned, int), cuCtxPopCurrent_v2(void **), cuCtxSynchronize(void);
int cuModuleLoad(void **, const char *), cuModuleGetFunction(void **, void *, const char *);
int cuMemAlloc_v2(uint64_t *, size_t), cuStreamCreate(void **, unsigned), cuStreamWaitEvent(void *, void *, unsigned);
int cuEventCreate(void **, unsigned), cuEventRecord(void *, void *), cuEventSynchronize(void *);
int cuStreamBeginCapture_v2(void *, int), cuStreamEndCapture(void *, void **);
int cuGraphInstantiateWithFlags(void **, void *, uint64_t), cuGraphLaunch(void *, void *);
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);

#define CHECK(call) ({ int status = (call); if (status) fprintf(stderr, "%s gave %d\n", #call, status), exit(99); })
#define LEGACY ((void *)1)
#define PER_THREAD ((void *)2)

enum { ITEMS = 1024 };
static const char *image;
static void *add, *a, *b, *event;
static uint64_t buffer;
/* Starts on different streams agree only roughly. Waiting after each launch keeps the bars in their order. */
static int settles = 1;

static void open_context(void) {
    void *context, *module;
    CHECK(cuCtxCreate_v2(&context, 0, 0));
    CHECK(cuModuleLoad(&module, image));
    CHECK(cuModuleGetFunction(&add, module, "_Z3addPffi"));
    CHECK(cuMemAlloc_v2(&buffer, ITEMS * sizeof(float)));
}

/* All launches of a context add to one buffer. */
static void launch(void *stream) {
    float amount = 1;
    int count = ITEMS;
    CHECK(cuLaunchKernel(add, 8, 1, 1, 128, 1, 1, 0, stream, (void *[]){&buffer, &amount, &count}, NULL));
    if (settles) CHECK(cuCtxSynchronize());
}

static void order(void *first, void *then) {
    CHECK(cuEventRecord(event, first));
    CHECK(cuStreamWaitEvent(then, event, 0));
}

static void records(void) {
    CHECK(cuStreamWaitEvent(a, event, 0)); /* not recorded yet */
    launch(a);                             /* 1 */
    launch(a);                             /* 2 */
    CHECK(cuEventRecord(event, a));
    launch(a);                             /* 3 */
    CHECK(cuStreamWaitEvent(b, event, 0));
    CHECK(cuEventRecord(event, a));        /* too late for that wait */
    launch(b);                             /* 4 */
    launch(b);                             /* 5 */
    CHECK(cuEventSynchronize(event));
    order(b, b);
    launch(b);                             /* 6 */
}

static void defaults(void) {
    launch(NULL);       /* 1 */
    launch(PER_THREAD); /* 2 */
    void *first_add = add, *popped;
    uint64_t first_buffer = buffer;
    open_context();
    launch(NULL);       /* 3: on another legacy stream */
    CHECK(cuCtxPopCurrent_v2(&popped));
    add = first_add, buffer = first_buffer;
    order(LEGACY, a);
    launch(a);          /* 4 */
    order(PER_THREAD, b);
    launch(b);          /* 5 */
}

static void capture(void) {
    void *graph, *exec;
    launch(a); /* 1 */
    launch(b); /* 2 */
    settles = 0;
    CHECK(cuStreamBeginCapture_v2(a, 0));
    launch(a);
    order(a, b);
    launch(b);
    order(b, a);
    CHECK(cuStreamEndCapture(a, &graph));
    settles = 1;
    launch(a); /* 3 */
    launch(b); /* 4 */
    CHECK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    order(b, a);
    CHECK(cuGraphLaunch(exec, a)); /* 5 and 6 */
    CHECK(cuCtxSynchronize());
    order(a, b);
    launch(b); /* 7 */
}

static void race(void) {
    settles = 0;
    launch(a); /* 1 */
    launch(b); /* 2 */
}

int main(int argc, char **argv) {
    image = argv[2];
    CHECK(cuInit(0));
    open_context();
    CHECK(cuStreamCreate(&a, 1));
    CHECK(cuStreamCreate(&b, 1));
    CHECK(cuEventCreate(&event, 0));
    if (!strcmp(argv[1], "records")) records();
    if (!strcmp(argv[1], "defaults")) defaults();
    if (!strcmp(argv[1], "capture")) capture();
    if (!strcmp(argv[1], "race")) race();
    CHECK(cuCtxSynchronize());
}
