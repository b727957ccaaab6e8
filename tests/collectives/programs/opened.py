"""One of two ranks that reach NCCL through ctypes. Rank 1 stays in a loop instead of making the third all-reduce."""

import ctypes
import os
import sys
import time


class Id(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char * 128),)


nccl, comm, rank = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), int(os.environ["RANK"])
nccl.ncclCommInitRank(ctypes.byref(comm), 2, Id(b"opened"), rank)
for step in range(5):
    if (rank, step) == (1, 2):
        any(time.sleep(0.01) for _ in range(12000))  # the loop
    nccl.ncclAllReduce(None, None, ctypes.c_size_t(8), 7, 0, comm, None)  # the call
ctypes.CDLL("libcuda.so.1").cuCtxSynchronize()
