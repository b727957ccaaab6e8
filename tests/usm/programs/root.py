"""A square root makes one NaN, at element 37.

dpnp leaves that of a contiguous array to oneMKL, and launches a kernel otherwise.
"""

import sys

import dpnp as dp
import numpy as np

STEP = 2 if sys.argv[1] == "strided" else 1
values = np.linspace(1, 2, 1000 * STEP, dtype="f4")
values[37 * STEP] = -1
print(float((dp.sqrt(dp.asarray(values)[::STEP]) + 1).sum()))
