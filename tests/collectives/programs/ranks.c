/* `ranks SIZE WORDS...`: one rank of a job that makes 45 all-reduces without a wait. The words say what the last rank does
   instead of the 40th, and what else the job does. */
#include "nccl.h"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int cuStreamCreate(void **, unsigned), cuStreamSynchronize(void *);
int cuStreamBeginCapture_v2(void *, int), cuStreamEndCapture(void *, void **), cuGraphInstantiateWithFlags(void **, void *, long);
int cuGraphLaunch(void *, void *), cuMemAlloc_v2(void **, size_t), cuMemFree_v2(void *);

static char **words;
static Comm comm;
static void *stream;

static int has(const char *word) {
    for (char **given = words; *given; given++)
        if (!strcmp(*given, word)) return 1;
    return 0;
}

static void complete(int result) {
    while (result == IN_PROGRESS) usleep(1000), ncclCommGetAsyncError(comm, &result);
    if (result) abort();
}

static void all_reduce(Comm among, size_t count, int reduction) {
    complete(ncclAllReduce(NULL, NULL, count, F32, reduction, among, stream)); /* the call */
}

static void stay_away(void) {
    /* These calls fill the journal. */
    for (void *memory; has("busy"); usleep(200)) cuMemAlloc_v2(&memory, 8), cuMemFree_v2(memory);
    sleep(120);
    exit(3);
}

static void replay_from_a_graph(void) {
    void *graph, *executable;
    if (cuStreamBeginCapture_v2(stream, 0)) abort();
    all_reduce(comm, 1024, SUM);
    if (cuStreamEndCapture(stream, &graph) || cuGraphInstantiateWithFlags(&executable, graph, 0)) abort();
    if (cuGraphLaunch(executable, stream)) abort();
}

static void go_wrong(void) {
    if (has("asleep") || has("busy")) stay_away();
    if (has("killed")) cuStreamSynchronize(stream), raise(SIGKILL);
    if (has("missed")) cuStreamSynchronize(stream), sleep(1), fopen("gone", "w"), raise(SIGKILL);
    if (has("exits")) cuStreamSynchronize(stream), exit(0);
    if (has("late")) sleep(3);
    if (has("refused") && ncclAllReduce(NULL, NULL, 5, 99, SUM, comm, stream) != INVALID_ARGUMENT) abort();
    if (has("captured")) replay_from_a_graph();
    else if (has("broadcast")) complete(ncclBroadcast(NULL, NULL, 1024, F32, 0, comm, stream));
    else all_reduce(comm, has("size") ? 512 : 1024, has("max") ? MAX : SUM);
}

/* Each sends to the next. */
static void pass_around(int rank, int size) {
    ncclGroupStart();
    if (!has("no-send") || rank < size - 1) ncclSend(NULL, 8, F32, (rank + 1) % size, comm, stream);
    ncclRecv(NULL, has("short-receive") && rank == 0 ? 16 : 32, I8, (rank + size - 1) % size, comm, stream);
    complete(ncclGroupEnd());
}

int main(int count, char **arguments) {
    int size = atoi(arguments[1]), rank = atoi(getenv("RANK") ?: getenv("OMPI_COMM_WORLD_RANK"));
    words = arguments;
    if (has("non-blocking")) complete(ncclCommInitRankConfig(&comm, size, (Id){"secret-id"}, rank, &(Config){0}));
    else complete(ncclCommInitRank(&comm, size, (Id){"secret-id"}, rank));
    cuStreamCreate(&stream, 1);
    Comm world = comm;
    if (has("split")) complete(ncclCommSplit(world, rank % 2, rank, &comm, NULL));
    for (int number = 1; number <= 45; number++) {
        if (number == 40 && rank == size - 1) go_wrong();
        else all_reduce(comm, number > 40 ? 1024 + number : 1024, SUM);
    }
    if (has("split")) all_reduce(world, 1, SUM);
    if (has("ring")) pass_around(rank, size);
    if (has("exits")) return 0;
    for (int state; has("missed"); usleep(10000))
        if (!ncclCommGetAsyncError(comm, &state) && state == REMOTE_ERROR) _exit(1);
    cuStreamSynchronize(stream);
    if (has("no-send")) stay_away();
    if (has("rests")) sleep(3);
    return ncclCommDestroy(comm);
}
