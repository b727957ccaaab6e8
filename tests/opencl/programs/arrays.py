"""pyopencl's arithmetic, a reduction and a scan. Saves the array that launch 2 makes, as NumPy works it out."""

import numpy as np
import pyopencl as cl
import pyopencl.array as arrays

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
host = np.arange(5000, dtype=np.float32)
device = arrays.to_device(queue, host)
result = device * device + device
(host * host + host).tofile("expected")
whole = arrays.to_device(queue, np.arange(5000, dtype=np.int32))
print(result.get()[-1], arrays.sum(device).get(), arrays.cumsum(whole).get()[-1])
