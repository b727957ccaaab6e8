"""Four steps of one launch, of which steps 1 and 3 are watched. The others make NaNs."""

import numpy as np
import pyopencl as cl

import gputap

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
root = cl.Program(context, "kernel void root(global float *y, float x) { *y = sqrt(x); }").build().root


def launch(x):
    y = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(1, np.float32))
    root(queue, (1,), None, y, np.float32(x)).wait()
    gputap.step()


launch(-1)
try:
    with gputap.watch():
        launch(4)
        raise ValueError
except ValueError:
    launch(-1)
gputap.watch()(launch)(9)
