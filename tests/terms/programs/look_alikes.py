"""`look_alikes.py CASE`: launches on the stand-in driver, with the classes and frames that gputap reads."""

import _ctypes
import ctypes
import functools
import os
import shutil
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

cuda = ctypes.CDLL("libcuda.so.1")
context, module, scale, pool = (ctypes.c_void_p() for _ in range(4))


def start():
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == cuda.cuMemAlloc_v2(ctypes.byref(pool), ctypes.c_size_t(1 << 20)) == 0
    assert cuda.cuModuleLoadData(ctypes.byref(module), b".version 7.0\n.target sm_52\n") == 0
    assert cuda.cuModuleGetFunction(ctypes.byref(scale), module, b"_Z5scalePKfPffi") == 0


def launch(source, target):
    values = [ctypes.c_void_p(source), ctypes.c_void_p(target), ctypes.c_float(1.5), ctypes.c_int(0)]
    pointers = (ctypes.c_void_p * 4)(*map(ctypes.addressof, values))
    assert cuda.cuLaunchKernel(scale, 1, 1, 1, 1, 1, 1, 0, None, pointers, None) == cuda.cuCtxSynchronize() == 0


class Array:
    def __init__(self, offset, code, shape, strides):
        self.dtype, self.shape, self.strides = SimpleNamespace(str=code), shape, strides
        self.data = SimpleNamespace(ptr=pool.value + offset)


def cupy():
    library = Path("cupy_backends/cuda/api/driver.so").absolute()
    library.parent.mkdir(parents=True)
    ctypes.CDLL(shutil.copy(_ctypes.__file__, library))
    sys.modules["cupy"] = ModuleType("cupy")
    sys.modules["cupy"].ndarray = Array
    start()
    early = Array(0, "<f8", (30, 7), (56, 8))
    launch(None, None)
    view = Array(4096, "<f2", (2, 3), (40, 4))
    launch(early.data.ptr, view.data.ptr)
    del early
    later = Array(0, "<i4", (5,), (4,))
    launch(later.data.ptr, later.data.ptr + 8)


def triton(make_source=SimpleNamespace):
    scope = {"launch": launch}
    source = "def run(kernel, **bound_args):\n    launch(bound_args['x'], bound_args['y'])"
    exec(compile(source, "/site-packages/triton/runtime/jit.py", "exec"), scope)
    start()
    for last in ["i32", "i64"]:
        signature = {"x": "*fp32", "WIDTH": "constexpr", "y": "*fp32", "gain": "fp32", "count": last}
        scope["run"](SimpleNamespace(src=make_source(signature=signature)), x=pool.value, y=pool.value)


class Fatal:
    def __get__(self, instance, owner):
        os._exit(3)


class GuardedSource:
    fn = Fatal()
    constants = property(lambda _: os._exit(4))
    signature = functools.cached_property(lambda _: os._exit(5))

    def __init__(self, signature):
        self.signature = signature


def getters():
    triton(GuardedSource)


def checkpoint():
    def forward():
        earlier = locals()
        activation = pool.value
        launch(activation, None)
        assert "activation" not in earlier

    scope = {}
    exec(compile("def recompute_fn(part): part()", "/site-packages/torch/utils/checkpoint.py", "exec"), scope)
    start()
    scope["recompute_fn"](forward)


globals()[sys.argv[1]]()
