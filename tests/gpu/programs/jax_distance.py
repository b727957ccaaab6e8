"""The gradient of a distance is 0 / 0 where two points coincide. It prints the line of the distance."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np


def spread(points):
    print(json.dumps({"line": f"{__file__}:{sys._getframe().f_lineno + 1}"}))
    distances = jnp.linalg.norm(points - 1, axis=1)
    return distances.sum()


points = np.arange(2, 302, dtype=np.float32).reshape(100, 3)
points[41] = 1
jax.jit(jax.grad(spread))(points).block_until_ready()
