"""Makes each of PyTorch's operators on the CPU launch a kernel on the stand-in driver, with two of its tensors."""

import ctypes
import json
import sys

import torch
from torch.profiler import record_function
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

cuda = ctypes.CDLL("libcuda.so.1")
context, module, kernel = (ctypes.c_void_p() for _ in range(3))
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuModuleLoadData(ctypes.byref(module), b".version 7.0\n.target sm_52\n") == 0
assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"_Z10scale_pair4Pair") == 0

# The test has malloc take all memory from the heap, and all of that passes for the device's.
with open("/proc/self/maps") as maps:
    HEAP = int(next(line for line in maps if line.endswith("[heap]\n")).split("-")[0], 16)
assert cuda.cuMemHostRegister_v2(ctypes.c_void_p(HEAP), ctypes.c_size_t(8 << 30), 0) == 0


def allocate(size):
    address = ctypes.c_void_p()
    assert cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)) == 0
    return address.value


def enqueue(stream, *addresses):
    """The kernel takes a struct with a count, which is 0, and pointers at 8 and 24."""
    pair = (ctypes.c_void_p * 4)(None, addresses[0], None, addresses[1])
    pointers = (ctypes.c_void_p * 1)(ctypes.addressof(pair))
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, pointers, None) == 0


def launch(*addresses):
    enqueue(None, *addresses)
    assert cuda.cuCtxSynchronize() == 0


def captured(work):
    """Captures what `work` enqueues on the stream that it gets, and returns a function that replays it."""
    stream, graph, executable = (ctypes.c_void_p() for _ in range(3))
    assert cuda.cuStreamCreate(ctypes.byref(stream), 1) == cuda.cuStreamBeginCapture_v2(stream, 0) == 0
    work(stream)
    assert cuda.cuStreamEndCapture(stream, ctypes.byref(graph)) == 0
    assert cuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, ctypes.c_uint64(0)) == 0

    def replay():
        assert cuda.cuGraphLaunch(executable, stream) == cuda.cuCtxSynchronize() == 0

    return replay


def first_tensor(values):
    plain = (value for value in tree_leaves(values) if type(value) in (torch.Tensor, torch.nn.Parameter))
    return next((tensor for tensor in plain if tensor.numel()), None)


def describe(tensor, role):
    return {"shape": list(tensor.shape), "strides": tensor.stride(), "dtype": str(tensor.dtype), "role": role}


class Launching(TorchDispatchMode):
    """`file` is the user's code, and `names` gives the names of tensors by their addresses."""

    def __init__(self, file, names):
        super().__init__()
        self.file, self.names = file, names

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        # PyTorch also detaches tensors for the mode's own sake, outside any operator.
        if operator.namespace == "aten" and "detach" not in operator.__name__:
            self.launch(operator, args, result)
        return result

    def launch(self, operator, args, result):
        frame = sys._getframe()
        while frame and frame.f_code.co_filename != self.file:
            frame = frame.f_back
        schema, told, addresses = operator._schema, {"line": frame and frame.f_lineno, "tensors": {}}, [None, None]
        given, made = first_tensor(args[:1]), first_tensor(result)
        others = [it for it in tree_leaves(args[1:]) if isinstance(it, torch.Tensor)]
        if given is not None and all(other.data_ptr() != given.data_ptr() for other in others):
            alias = schema.arguments[0].alias_info
            addresses[0] = given.data_ptr()
            told["tensors"][0] = describe(given, "changed" if alias and alias.is_write else "read")
            told["tensors"][0]["name"] = self.names().get(given.data_ptr())
        if made is not None and operator.__name__.split(".")[0] in ("mm", "mul", "sqrt", "relu", "tanh"):
            addresses[1] = made.data_ptr()
            told["tensors"][1] = describe(made, "changed")
        with record_function(f"launch:{json.dumps(told).encode().hex()}"):
            launch(*addresses)
