#!/usr/bin/env python3
"""blocks.py LIBGPUTAP STAND_IN_FOLDER: what a recorded run adds to a block's report and to an allocation."""

import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median


def measure(library: str) -> None:
    cuda = ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    context, module, kernel = (ctypes.c_void_p() for _ in range(3))
    assert (
        cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == cuda.cuCtxSetCurrent(context) == 0
    )
    assert cuda.cuModuleLoadData(ctypes.byref(module), b".version 7.0\n.target sm_52\n") == 0
    assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"_Z10scale_pair4Pair") == 0
    # After a launch, ctypes tells gputap its lines as PyTorch does.
    pair = (ctypes.c_void_p * 4)()
    assert (
        cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, (ctypes.c_void_p * 1)(ctypes.addressof(pair)), None) == 0
    )
    pool = ctypes.CDLL(library)
    pool.reports.restype = pool.allocations.restype = ctypes.c_double
    report, allocation = (median(work() for _ in range(201)) for work in (pool.reports, pool.allocations))
    print(f"{report:6.1f} ns a report, {allocation:6.0f} ns an allocation and its free")


def compare(preload: str, driver: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        library, source = f"{folder}/libc10_cuda.so", Path(__file__).parent / "programs/blocks.cpp"
        subprocess.run(["c++", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        quiet = {"LD_PRELOAD": preload, "GPUTAP_LOG": "errors"}
        recorded = quiet | {"GPUTAP_DIR": f"{folder}/run", "GPUTAP_PROGRESS": "on"}
        for title, variables in [("bare", {}), ("errors only", quiet), ("recorded", recorded)] * 3:
            print(f"{title:12}", end="", flush=True)
            environment = os.environ | variables | {"LD_LIBRARY_PATH": driver}
            subprocess.run([sys.executable, __file__, library], env=environment, check=True)


if __name__ == "__main__":
    (measure if len(sys.argv) == 2 else compare)(*sys.argv[1:])
