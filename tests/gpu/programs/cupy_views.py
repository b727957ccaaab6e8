"""Writes arrays of several types that lie side by side in CuPy's pool, some with the values that they held."""

import cupy

zeros = cupy.zeros((30, 7), cupy.float64)
cupy.multiply(zeros, 2, out=zeros)
halves = cupy.arange(60, dtype=cupy.float16).reshape(3, 4, 5)
cupy.negative(halves[1:, :, 1:4])
cupy.cumsum(cupy.ones(1000, cupy.int32), dtype=cupy.int32)
matrix = cupy.ones((64, 32), cupy.float32)
cupy.fft.rfft(matrix @ matrix.T)
cupy.cuda.Device().synchronize()
