"""Makes a NaN in PyTorch at a known line, inside NVTX ranges, while another thread runs Python."""

import threading
import time

import torch


def layer(values):
    shifted = values - 1
    quotient = shifted / shifted  # guilty
    return quotient + 1


def churn():
    while not done.is_set():
        torch.empty(1024, device="cuda")
        time.sleep(0.0001)


ones = torch.ones(4096, device="cuda")
done = threading.Event()
threading.Thread(target=churn).start()
for _ in range(50):
    torch.nn.functional.dropout(layer(ones * 3), 0.5)
with torch.cuda.nvtx.range("step"), torch.cuda.nvtx.range("forward"):
    result = layer(ones)  # caller
done.set()
print(result.isnan().sum().item())
