/* The part of NCCL's interface that the stand-in has. */
#pragma once
#include <stddef.h>

typedef struct Comm *Comm;
typedef struct { char bytes[128]; } Id;
typedef struct { size_t size; unsigned magic, version; int blocking; } Config;
enum { INVALID_ARGUMENT = 4, REMOTE_ERROR = 6, IN_PROGRESS = 7 };
enum { I8 = 0, F32 = 7 };
enum { SUM = 0, MAX = 2 };

int ncclCommInitRank(Comm *, int size, Id, int rank);
int ncclCommInitRankConfig(Comm *, int size, Id, int rank, Config *);
int ncclCommInitAll(Comm *, int size, const int *devices);
int ncclCommSplit(Comm, int colour, int key, Comm *, Config *);
int ncclCommDestroy(Comm), ncclCommGetAsyncError(Comm, int *), ncclGroupStart(void), ncclGroupEnd(void);
int ncclAllReduce(const void *, void *, size_t count, int type, int reduction, Comm, void *stream);
int ncclBroadcast(const void *, void *, size_t count, int type, int root, Comm, void *stream);
int ncclSend(const void *, size_t count, int type, int peer, Comm, void *stream);
int ncclRecv(void *, size_t count, int type, int peer, Comm, void *stream);
