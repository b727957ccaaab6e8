/* The host touches what still belongs to a command. */
#include "cases.h"
#include <malloc.h>
#include <sys/mman.h>

static const char *source = SOURCE(
    kernel void fill(global int *v) { v[get_global_id(0)] = 7; }
    kernel void bump(global int *v) { v[get_global_id(0)] += 1; }
    kernel void copy(global const int *in, global int *out) { int i = get_global_id(0); out[i] = in[i]; });

#define FILL(queue, v, after) launch(queue, KERNEL("fill", MEM(v)), N, after)
#define COPY(queue, v) launch(queue, KERNEL("copy", MEM(v), MEM(zeros())), N, NULL)
#define WRITE(v, from) CHECK(clEnqueueWriteBuffer(one, v, CL_FALSE, 0, BYTES, from, 0, NULL, NULL))
#define MAP(v, flags, bytes) MADE(clEnqueueMapBuffer(one, v, CL_TRUE, flags, 0, bytes, 0, NULL, NULL, &status))
#define UNMAP(v, view) CHECK(clEnqueueUnmapMemObject(one, v, view, 0, NULL, NULL))

static int *new_page(void) { return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
static cl_mem lend(int *memory) { return MADE(clCreateBuffer(cl.context, CL_MEM_USE_HOST_PTR, BYTES, memory, &status)); }

static void source_changed(void) {
    int *from = new_page();
    WRITE(zeros(), from);
    if (!bug) CHECK(clFinish(one));
    from[5] = -1;
}

/* The block stays in the heap. A smaller one would get a scrambled link, whose first byte may be what was there. This one
 * starts with the pattern or with an aligned address. */
static void source_freed(void) {
    int *from = memset(malloc(BYTES + 2048), 1, BYTES);
    WRITE(zeros(), from);
    if (!bug) CHECK(clFinish(one));
    mallopt(M_PERTURB, 2);
    free(from);
    mallopt(M_PERTURB, 0);
}

static sem_t destroyed;

static void reuse(cl_mem memory, void *from) {
    *(int *)from = -1;
    sem_post(&destroyed);
}

/* A buffer is destroyed only after its commands. */
static void destructor(void) {
    int *from = new_page();
    cl_mem v = zeros();
    sem_init(&destroyed, 0, 0);
    WRITE(v, from);
    if (bug) return reuse(v, from);
    CHECK(clSetMemObjectDestructorCallback(v, reuse, from));
    CHECK(clReleaseMemObject(v));
    CHECK(clFlush(one));
    sem_wait(&destroyed);
}

/* A read-back may feed an upload on the same queue with no wait between them. */
static void never_awaited(void) {
    int *between = new_page();
    cl_mem v = zeros();
    FILL(one, v, NULL);
    CHECK(clEnqueueReadBuffer(bug ? cl.queue : one, bug ? zeros() : v, CL_FALSE, 0, BYTES, between, 0, NULL, NULL));
    if (!bug) WRITE(zeros(), between);
}

static void late_wait(void) {
    cl_event read;
    CHECK(clEnqueueReadBuffer(one, zeros(), CL_FALSE, 0, BYTES, new_page(), 0, NULL, &read));
    if (!bug) CHECK(clWaitForEvents(1, &read));
    CHECK(clReleaseEvent(read));
}

static void still_mapped(void) {
    cl_mem v = zeros();
    void *view = MAP(v, CL_MAP_READ, BYTES);
    bug ? FILL(one, v, NULL) : COPY(one, v);
    UNMAP(v, view);
}

static void mapped_for_writing(void) {
    cl_mem v = zeros();
    void *view = MAP(v, CL_MAP_WRITE, BYTES / 2);
    CHECK(clEnqueueCopyBuffer(one, v, zeros(), bug ? 0 : BYTES / 2, 0, BYTES / 2, 0, NULL, NULL));
    UNMAP(v, view);
}

/* The launch is held back until the buffer is unmapped. */
static void held_while_mapped(void) {
    cl_mem v = zeros();
    cl_event go = MADE(clCreateUserEvent(cl.context, &status));
    void *view = MAP(v, CL_MAP_READ, BYTES);
    FILL(two, v, bug ? NULL : go);
    UNMAP(v, view);
    CHECK(clFinish(one));
    CHECK(clSetUserEventStatus(go, CL_COMPLETE));
}

static void lent_changed(void) {
    int *memory = new_page();
    cl_mem v = lend(memory);
    FILL(one, v, NULL);
    CHECK(clFinish(one));
    int *view = bug ? memory : MAP(v, CL_MAP_WRITE, BYTES);
    view[3] = -1;
    if (!bug) UNMAP(v, view);
    COPY(one, v);
}

/* The change does not matter to a kernel that only stores, and an upload announces it. */
static void lent_overwritten(void) {
    int *memory = new_page();
    cl_mem v = lend(memory);
    memory[3] = -1;
    if (!bug) FILL(one, v, NULL), finish();
    memory[4] = -1;
    if (!bug) WRITE(v, memory);
    COPY(one, v);
}

static void scribble(void *arguments) { (*(int **)arguments)[0] = -1; }

/* A native kernel may write a buffer too. */
static void lent_to_native_kernel(void) {
    int *memory = new_page();
    cl_mem v = lend(memory), argument = v;
    const void *place = &argument;
    if (bug) memory[0] = -1;
    else CHECK(clEnqueueNativeKernel(one, scribble, &argument, sizeof argument, 1, &v, &place, 0, NULL, NULL));
    finish();
    COPY(one, v);
}

static void *bump_often(void *memory) {
    cl_kernel kernel = KERNEL("bump", MEM(lend(memory)));
    for (int round = 0; round < 300; round++) {
        launch(one, kernel, N, NULL);
        CHECK(clFinish(one));
    }
    return NULL;
}

/* The driver may take one thread's wait before another's launch that began earlier. */
static void lent_on_shared_queue(void) {
    pthread_t threads[4];
    for (int at = 0; at < 4; at++) pthread_create(&threads[at], NULL, bump_often, new_page());
    for (int at = 0; at < 4; at++) pthread_join(threads[at], NULL);
    int *memory = new_page();
    cl_mem v = lend(memory);
    memory[1] = -bug;
    COPY(one, v);
}

static void *set_argument(void *kernel) {
    CHECK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &(cl_mem){zeros()}));
    return NULL;
}

static void *set_and_launch(void *kernel) {
    set_argument(kernel);
    launch(one, kernel, N, NULL);
    return NULL;
}

/* A thread may set an argument for another. */
static void replaced_argument(void) {
    cl_kernel kernel = KERNEL("fill", MEM(zeros()));
    on_thread(bug ? set_and_launch : set_argument, kernel);
    launch(one, kernel, N, NULL);
}

static pthread_barrier_t turn;

static void *second_worker(void *kernel) {
    pthread_barrier_wait(&turn);
    if (!bug) launch(one, kernel, N, NULL);
    set_argument(kernel);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    if (bug) launch(one, kernel, N, NULL);
    return NULL;
}

/* In the twin, each of two threads launches what the other has set, as tasks do that move within a pool. */
static void taking_turns(void) {
    pthread_t thread;
    cl_kernel kernel = KERNEL("fill", MEM(zeros()));
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&thread, NULL, second_worker, kernel);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    launch(one, kernel, N, NULL);
    pthread_barrier_wait(&turn);
    pthread_join(thread, NULL);
}

MAIN(source, CASE(source_changed), CASE(source_freed), CASE(destructor), CASE(late_wait), CASE(still_mapped),
     CASE(mapped_for_writing), CASE(held_while_mapped), CASE(lent_changed), CASE(lent_overwritten),
     CASE(lent_to_native_kernel), CASE(lent_on_shared_queue),
     CASE(replaced_argument), CASE(taking_turns), CASE(never_awaited))
