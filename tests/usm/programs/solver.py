"""A healthy dpnp program: conjugate gradients, a small network's training, an FFT and a sort. It prints a hash."""

import hashlib
import sys

import dpnp as dp
import numpy as np

KIND = sys.argv[1]
random = np.random.default_rng(18)


def array(*shape):
    return dp.asarray(random.normal(size=shape).astype("f4"), usm_type=KIND)


def laplacian(grid):
    result = 4 * grid
    result[1:] -= grid[:-1]
    result[:-1] -= grid[1:]
    result[:, 1:] -= grid[:, :-1]
    result[:, :-1] -= grid[:, 1:]
    return result


def solve(load):
    solution, residual, direction = dp.zeros_like(load), load.copy(), load.copy()
    for _ in range(8):
        pushed, norm = laplacian(direction), (residual * residual).sum()
        step = norm / (direction * pushed).sum()
        solution, residual = solution + step * direction, residual - step * pushed
        direction = residual + (residual * residual).sum() / norm * direction
    return solution


def train(inputs, targets, first, second):
    for _ in range(5):
        hidden = dp.maximum(inputs @ first, 0)
        error = (hidden @ second - targets) / len(inputs)
        first = first - 0.01 * inputs.T @ dp.where(hidden > 0, error @ second.T, 0)
        second = second - 0.01 * hidden.T @ error
    return first


solution, weights = solve(array(48, 48)), train(array(64, 16), array(64, 4), array(16, 32), array(32, 4))
order = dp.argsort(solution.ravel())
results = [solution, weights, dp.abs(dp.fft.fft(solution)), dp.cumsum(solution.ravel()[order]), weights[weights > 0]]
print(hashlib.sha256(b"".join(dp.asnumpy(result).tobytes() for result in results)).hexdigest())
