"""Computes arrays of every type, and keeps them all, so that an address names one."""

import cupy as cp
import numpy as np
from arrays import SHAPE, describe, random

results = {}
for element, dtype in {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i32": np.int32}.items():
    values = cp.asarray(random.uniform(1, 50, SHAPE).astype(dtype))
    results[f"sum {element}"] = element, values + values
square = cp.asarray(random.normal(size=(256, 256)).astype(np.float32))
results["product"] = "f32", square @ square
results["cast"] = "f64", square.astype(np.float64)
results["large"] = "f32", cp.asarray(random.uniform(1, 2, 1 << 22).astype(np.float32)) * 2

for name, (element, array) in results.items():
    describe(name, element, array.data.ptr, array.get().tobytes())
