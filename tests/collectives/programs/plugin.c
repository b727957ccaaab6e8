/* A library with an NCCL of its own, in which two ranks of one process disagree on a size. */
#include "nccl.h"

int work(void) {
    Comm comms[2];
    ncclCommInitAll(comms, 2, NULL);
    ncclGroupStart();
    for (int rank = 0; rank < 2; rank++) ncclAllReduce(NULL, NULL, SIZE + rank, F32, SUM, comms[rank], NULL);
    return ncclGroupEnd();
}
