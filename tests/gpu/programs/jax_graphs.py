"""Calls a function of eight kernels, which JAX makes a graph of, on three arrays at three addresses."""

import json

import jax
import numpy as np


@jax.jit
def steps(values):
    values = values * 2 + 1
    for _ in range(7):
        values = jax.lax.optimization_barrier(values) * 2 + 1
    return values


inputs = [jax.device_put(np.arange(4096, dtype=np.float32) + start) for start in [0.25, 0.5, 0.75]]
outputs = [steps(values).block_until_ready() for values in inputs]
print(json.dumps({"firsts": [float(np.asarray(values)[0]) for values in outputs]}))
