/* A stand-in NCCL on the stand-in driver. It moves no data. Ranks meet in a file that the id names, and a call's kernel ends
   once all its ranks have made a call with the same number. */
#include "nccl.h"
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *), cuModuleLoad(void **, const char *);
int cuModuleGetFunction(void **, void *, const char *), cuLaunchHostFunc(void *, void (*)(void *), void *);
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);

#ifndef COPY
#define COPY 1
#endif
enum { MOST_RANKS = 64, FEW_RANKS = 8, MOST_CALLS = 256, PATIENCE_MS = 120000 };

/* The kernel takes the first two. */
typedef struct { volatile int is_full, is_late; _Atomic int arrived; } Meeting;
typedef struct {
    _Atomic int joined, split;
    int colours[MOST_RANKS];
    Meeting all[MOST_CALLS], pairs[FEW_RANKS][FEW_RANKS][MOST_CALLS];
} Shared;
struct Comm {
    int copy, rank, size, is_blocking, calls, sent[FEW_RANKS], received[FEW_RANKS];
    _Atomic int state;
    Id id;
    Shared *shared;
};
typedef struct { Comm comm; Meeting *meeting; int parties; void *stream; } Task;
typedef struct { int depth, count; Task tasks[16]; } Group;

static void *context, *kernel;
static __thread Group group;

static Comm join(int size, Id id, int rank, int is_blocking) {
    void *module;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) abort();
    if (cuModuleLoad(&module, getenv("KERNELS")) || cuModuleGetFunction(&kernel, module, "_Z19ncclDevKernel_Awaityi")) abort();
    int file = open(id.bytes, O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof(Shared))) abort();
    Comm comm = malloc(sizeof *comm);
    *comm = (struct Comm){COPY, rank, size, is_blocking, .id = id};
    comm->shared = mmap(NULL, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    comm->shared->joined++;
    return comm;
}

static int await_all(_Atomic int *count, int size) {
    while (*count < size) usleep(20000);
    return 0;
}

int ncclCommInitRankConfig(Comm *comm, int size, Id id, int rank, Config *config) {
    *comm = join(size, id, rank, !config || config->blocking);
    return (*comm)->is_blocking ? await_all(&(*comm)->shared->joined, size) : IN_PROGRESS;
}
int ncclCommInitRank(Comm *comm, int size, Id id, int rank) { return ncclCommInitRankConfig(comm, size, id, rank, NULL); }

int ncclCommInitAll(Comm *comms, int size, const int *devices) {
    for (int rank = 0; rank < size; rank++) comms[rank] = join(size, (Id){"all"}, rank, 1);
    return 0;
}

/* Once for each parent. */
int ncclCommSplit(Comm parent, int colour, int key, Comm *child, Config *config) {
    parent->shared->colours[parent->rank] = colour;
    parent->shared->split++;
    await_all(&parent->shared->split, parent->size);
    int rank = 0, size = 0;
    for (int other = 0; other < parent->size; other++)
        if (parent->shared->colours[other] == colour) size++, rank += other < parent->rank;
    Id id = {0};
    snprintf(id.bytes, sizeof id.bytes, "%.100s.%d", parent->id.bytes, colour);
    return ncclCommInitRank(child, size, id, rank);
}

int ncclCommUserRank(Comm comm, int *rank) { return *rank = comm->rank, 0; }
int ncclCommCount(Comm comm, int *size) { return *size = comm->size, 0; }
int ncclCommDestroy(Comm comm) { return free(comm), 0; }
int ncclCommGetAsyncError(Comm comm, int *state) {
    *state = comm->shared->joined < comm->size ? IN_PROGRESS : comm->state;
    /* This file stands for a closed connection. */
    if (!access("gone", F_OK)) *state = REMOTE_ERROR;
    return 0;
}

static void doze(void *meeting) {
    while (!((Meeting *)meeting)->is_full) usleep(50000);
}

static void *launch(void *argument) {
    Group *own = argument;
    cuCtxSetCurrent(context);
    for (Task *task = own->tasks; task < own->tasks + own->count; task++) {
        if (++task->meeting->arrived == task->parties) task->meeting->is_full = 1;
        /* Many spinning kernels would starve the machine. */
        if (task->parties > FEW_RANKS) cuLaunchHostFunc(task->stream, doze, task->meeting);
        unsigned long long hidden = ~(unsigned long long)task->meeting;
        int patience = PATIENCE_MS;
        if (cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, task->stream, (void *[]){&hidden, &patience}, NULL)) abort();
    }
    own->tasks[0].comm->state = 0;
    free(own);
    return NULL;
}

int ncclGroupStart(void) { return group.depth++, 0; }

int ncclGroupEnd(void) {
    if (--group.depth || !group.count) return 0;
    Group *own = malloc(sizeof *own);
    *own = group;
    group.count = 0;
    if (own->tasks[0].comm->is_blocking) return launch(own), 0;
    pthread_t thread;
    own->tasks[0].comm->state = IN_PROGRESS;
    pthread_create(&thread, NULL, launch, own);
    pthread_detach(thread);
    return IN_PROGRESS;
}

static int add(Comm comm, Meeting *meeting, int parties, void *stream) {
    if (comm->copy != COPY) abort();
    ncclGroupStart();
    group.tasks[group.count++] = (Task){comm, meeting, parties, stream};
    return ncclGroupEnd();
}

int ncclAllReduce(const void *from, void *to, size_t count, int type, int reduction, Comm comm, void *stream) {
    return type > F32 ? INVALID_ARGUMENT : add(comm, &comm->shared->all[comm->calls++], comm->size, stream);
}
int ncclBroadcast(const void *from, void *to, size_t count, int type, int root, Comm comm, void *stream) {
    return add(comm, &comm->shared->all[comm->calls++], comm->size, stream);
}
int ncclSend(const void *from, size_t count, int type, int peer, Comm comm, void *stream) {
    return add(comm, &comm->shared->pairs[comm->rank][peer][comm->sent[peer]++], 2, stream);
}
int ncclRecv(void *to, size_t count, int type, int peer, Comm comm, void *stream) {
    return add(comm, &comm->shared->pairs[peer][comm->rank][comm->received[peer]++], 2, stream);
}
