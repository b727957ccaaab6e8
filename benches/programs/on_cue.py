"""`on_cue.py SCRIPT ARGS`: loads PyTorch. For each line of input it runs the script, and prints its device memory."""

import gc
import runpy
import sys

import torch

# Making an optimizer imports much of the compiler.
torch.optim.SGD([torch.zeros(1)])
torch.cuda.mem_get_info()
del sys.argv[0]
print("ready", flush=True)
for _ in sys.stdin:
    free_before, _ = torch.cuda.mem_get_info()
    kept = runpy.run_path(sys.argv[0], run_name="__main__")
    print((free_before - torch.cuda.mem_get_info()[0]) / 2**20, "MiB used")
    # The other trainers need the memory.
    del kept
    gc.collect()
    torch.cuda.empty_cache()
    print("ready", flush=True)
