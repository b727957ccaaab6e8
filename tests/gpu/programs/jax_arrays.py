"""Computes arrays of every type, and keeps them all, so that an address names one."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from arrays import SHAPE, describe, random

results = {}
for element, dtype in {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}.items():
    results[f"tanh {element}"] = element, jnp.tanh(jax.device_put(random.normal(size=SHAPE).astype(dtype)))
results["sum i32"] = "i32", jax.device_put(random.integers(1, 50, SHAPE, dtype=np.int32)) + 3
square = jax.device_put(random.normal(size=(256, 256)).astype(np.float32))
results["product"] = "f32", square @ square
results["large"] = "f32", jax.device_put(random.uniform(1, 2, 1 << 22).astype(np.float32)) * 3

for name, (element, array) in results.items():
    describe(name, element, array.unsafe_buffer_pointer(), np.asarray(array).tobytes())
