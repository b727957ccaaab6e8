"""Allocates as PyTorch and other libraries do. The argument names a case. Comments mark lines for the tests."""

import ctypes
import os
import random
import subprocess
import sys
import time
from ctypes import byref, c_int64, c_uint64, c_void_p

MIB, GIB = 1 << 20, 1 << 30

cuda = ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
context, module, kernel = (c_void_p() for _ in range(3))
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuModuleLoadData(byref(module), b".version 7.0\n.target sm_52\n") == 0
assert cuda.cuModuleGetFunction(byref(kernel), module, b"_Z10scale_pair4Pair") == 0


def load(name, kind=ctypes.CDLL):
    library = kind(f"./{name}")
    library.allocate.argtypes, library.allocate.restype = [c_uint64], c_uint64
    library.report_block.argtypes, library.give_up.argtypes = [c_uint64, c_int64], [c_int64]
    return library


# It keeps Python's lock, so that its lines are at hand as the real one's are.
torch = load("libc10_cuda.so", ctypes.PyDLL)
jax, nccl = load("xla_cuda_plugin.so"), load("libnccl.so.2")


def launch():
    nothing = (c_void_p * 4)()
    assert cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, (c_void_p * 1)(ctypes.addressof(nothing)), None) == 0
    assert cuda.cuCtxSynchronize() == 0


def other_framework():
    jax.allocate(6 * GIB)  # jax
    nccl.allocate(2 * MIB)  # nccl
    pool = torch.allocate(GIB)
    for layer in range(3):
        torch.report_block(pool + layer * 100 * MIB, 100 * MIB)  # weights
    torch.report_block(pool + 512 * MIB, 200 * MIB)  # batch
    torch.report_block(pool + 900 * MIB, MIB)
    torch.report_block(pool + 900 * MIB, -MIB)
    assert not torch.allocate(2 * GIB) and not torch.allocate(2 * GIB)
    torch.give_up(2 * GIB)  # too much
    os.kill(os.getpid(), 9)


def fraction():
    torch.report_block(torch.allocate(GIB), GIB)
    torch.give_up(MIB)
    launch()


def peak():
    pool = torch.allocate(GIB)
    torch.report_block(pool, 300 * MIB)  # early
    torch.report_block(pool + 300 * MIB, 400 * MIB)  # fullest
    torch.report_block(pool, -300 * MIB)
    torch.report_block(pool, 100 * MIB)  # late


def train(leak_from="1000", counts_steps=""):
    """Activations saw within a step, and a log within an epoch. The batch lives on, and its size varies."""
    pool, sizes, log = torch.allocate(GIB), random.Random(1), []
    for layer in range(30):
        torch.report_block(pool + layer * 4096, 4096)
        launch()
    batch = None
    for step in range(200):
        previous, batch = batch, (pool + (10 + step % 2) * MIB, 512 * sizes.randrange(1, 1000))
        torch.report_block(*batch)
        if previous:
            torch.report_block(previous[0], -previous[1])
        for layer in range(4):
            torch.report_block(pool + (20 + layer) * MIB, MIB)
            launch()
        torch.report_block(pool + 100 * MIB + step * 512, 512)  # loss
        log.append(pool + 200 * MIB + step * 512)
        torch.report_block(log[-1], 512)
        for layer in range(4):
            launch()
            torch.report_block(pool + (20 + layer) * MIB, -MIB)
        if step < int(leak_from):
            torch.report_block(pool + 100 * MIB + step * 512, -512)
        while step % 45 == 44 and log:
            torch.report_block(log.pop(), -512)
        if counts_steps:
            ctypes.CDLL(counts_steps).gputap_preload_step()


def virtual():
    """Two pieces of 4 MiB: one is mapped twice and outlives its handle, and one is gone."""
    handles, start, on_device = [c_uint64(), c_uint64()], c_uint64(), (ctypes.c_int * 22)(1, 0, 1, 0)
    size, zero = c_uint64(4 * MIB), c_uint64(0)
    assert cuda.cuMemAddressReserve(byref(start), c_uint64(12 * MIB), zero, zero, zero) == 0
    places = [c_uint64(start.value + at * 4 * MIB) for at in range(3)]
    for handle in handles:
        assert cuda.cuMemCreate(byref(handle), size, on_device, zero) == 0
    for place, handle in zip(places, [handles[0], *handles], strict=True):
        assert cuda.cuMemMap(place, size, zero, handle, zero) == 0
    assert cuda.cuMemRelease(handles[0]) == cuda.cuMemRelease(handles[1]) == 0
    assert cuda.cuMemUnmap(places[1], size) == cuda.cuMemUnmap(places[2], size) == 0


def retried():
    held = jax.allocate(5 * GIB)
    assert not torch.allocate(4 * GIB)
    assert cuda.cuMemFree_v2(c_uint64(held)) == 0 and torch.allocate(4 * GIB)


def hold(gibs):
    nccl.allocate(int(gibs) * GIB)
    print("holding", flush=True)
    time.sleep(100)


def neighbours():
    """Of two other processes, one is dead by the failure. Each stand-in has its own memory."""
    others = [subprocess.Popen([sys.executable, __file__, "hold", gibs], stdout=subprocess.PIPE) for gibs in "12"]
    for other in others:
        other.stdout.readline()
    others[0].kill()
    others[0].wait()
    print(others[1].pid)
    nccl.allocate(MIB)
    assert not jax.allocate(9 * GIB)
    others[1].kill()


def unseen():
    """Memory that is mapped from a handle which gputap does not take for the device's."""
    handle, start, size, zero = c_uint64(), c_uint64(), c_uint64(3 * GIB), c_uint64(0)
    assert cuda.cuMemAddressReserve(byref(start), size, zero, zero, zero) == 0
    assert cuda.cuMemCreate(byref(handle), size, (ctypes.c_int * 22)(1, 0, 2, 0), zero) == 0
    assert cuda.cuMemMap(start, size, zero, handle, zero) == 0
    nccl.allocate(GIB)
    assert not nccl.allocate(5 * GIB)


globals()[sys.argv[1]](*sys.argv[2:])
