"""pyopencl's arithmetic, a reduction and a scan. Saves the array that launch 2 makes, as NumPy works it out."""

import numpy as np
import pyopencl as cl
import pyopencl.array as arrays

# Intel's runtime forgets a context that only a queue holds.
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
host = np.arange(5000, dtype=np.float32)
device = arrays.to_device(queue, host)
result = device * device + device
(host * host + host).tofile("expected")
whole = arrays.to_device(queue, np.arange(5000, dtype=np.int32))
print(result.get()[-1], arrays.sum(device).get(), arrays.cumsum(whole).get()[-1])
