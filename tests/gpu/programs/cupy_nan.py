"""`cupy_nan.py TYPE` takes the root of a negative number: with CuPy's own kernel in f32, with a raw one in bf16."""

import json
import sys

import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void raw_sqrt(const unsigned short* source, unsigned short* target) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    target[at] = __float_as_uint(sqrtf(__uint_as_float((unsigned)source[at] << 16))) >> 16;
}
"""

values = np.random.default_rng(0).uniform(0.5, 1.5, 256 * 512).astype(np.float32)
values[1234] = -1
if sys.argv[1] == "f32":
    result = (cp.sqrt(cp.asarray(values) * 2) + 1).get()
else:
    source = cp.asarray((values.view(np.uint32) >> 16).astype(np.uint16))
    first, second = cp.empty_like(source), cp.empty_like(source)
    kernel = cp.RawKernel(SOURCE, "raw_sqrt")
    kernel((512,), (256,), (source, first))
    kernel((512,), (256,), (first, second))
    result = (second.get().astype(np.uint32) << 16).view(np.float32)
print(json.dumps({"nans": np.flatnonzero(np.isnan(result)).tolist()[:9]}))
