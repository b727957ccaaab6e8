"""Prints what torch.profiler sees of a training step, long kernels and long copies, all between two markers."""

import json

import torch
from torch_common import marker

layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True).cuda().bfloat16()
conv = torch.nn.Conv2d(3, 16, 3).cuda()
tokens = torch.randn(8, 128, 256, device="cuda", dtype=torch.bfloat16)
optimizer = torch.optim.AdamW([*layer.parameters(), *conv.parameters()])
large = torch.rand(1 << 27, device="cuda")
pinned = torch.empty(1 << 24, pin_memory=True)


def step():
    optimizer.zero_grad()
    (layer(tokens).float().pow(2).mean() + conv(torch.ones(4, 3, 64, 64, device="cuda")).mean()).backward()
    optimizer.step()


step()
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
    # The profiler may miss what comes right after its start.
    step()
    torch.cuda.synchronize()
    marker()
    step()
    for _ in range(20):
        large.atan_()
    for _ in range(10):
        pinned.copy_(large[: len(pinned)], non_blocking=True)
    marker()
    torch.cuda.synchronize()
profiler.export_chrome_trace("trace.json")

with open("trace.json") as trace:
    events = [event for event in json.load(trace)["traceEvents"] if event.get("cat") in ("kernel", "gpu_memcpy")]
for event in sorted(events, key=lambda event: event["ts"]):
    print(json.dumps({"kind": event["cat"], "name": event["name"], "ns": event["dur"] * 1000}))
