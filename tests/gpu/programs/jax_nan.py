"""`jax_nan.py TYPE`: in the third call of a function, the fourth kernel from the end makes a NaN."""

import json
import sys

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax.lax import optimization_barrier as unfused

dtype = {"f32": np.float32, "bf16": ml_dtypes.bfloat16}[sys.argv[1]]
random = np.random.default_rng(0)


@jax.jit
def model(hidden, weight, bias):
    for _ in range(3):
        hidden = unfused(jnp.tanh(hidden @ weight))
    hidden = jnp.sqrt(unfused(hidden + bias))
    for _ in range(3):
        hidden = jnp.cos(unfused(hidden))
    return hidden


def upload(values):
    return jax.device_put(values.astype(dtype))


hidden, weight = upload(random.normal(size=(256, 256))), upload(random.normal(size=(256, 256)) / 16)
for planted in [2, 2, -2]:
    bias = random.uniform(2, 3, size=(256, 256))
    bias.flat[1234] = planted
    result = np.asarray(model(hidden, weight, upload(bias))).astype(np.float32)
print(json.dumps({"nans": np.flatnonzero(np.isnan(result)).tolist()[:9]}))
