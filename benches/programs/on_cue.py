"""`on_cue.py SCRIPT ARGS`: loads PyTorch, waits for a line, runs the script, and prints its device memory."""

import runpy
import sys

import torch

# Making an optimizer imports much of the compiler.
torch.optim.SGD([torch.zeros(1)])
torch.cuda.mem_get_info()
print("ready", flush=True)
input()
free_before, _ = torch.cuda.mem_get_info()
del sys.argv[0]
kept = runpy.run_path(sys.argv[0], run_name="__main__")
print((free_before - torch.cuda.mem_get_info()[0]) / 2**20, "MiB used")
