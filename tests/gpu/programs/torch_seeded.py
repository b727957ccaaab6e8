"""`torch_seeded.py plain|moved|changed` trains deterministically, with markers around the second layer."""

import json
import os
import sys

import torch
from torch import nn
from torch_common import marker

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
if sys.argv[1] == "moved":
    in_the_way = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
torch.use_deterministic_algorithms(True)
torch.manual_seed(0)

first = nn.Sequential(nn.Linear(128, 256), nn.GELU(), nn.LayerNorm(256), nn.Dropout(0.1))
second = nn.Linear(256, 64, bias=False)
if sys.argv[1] == "changed":
    second.weight.data[3, 5] += 0.5
optimizer = torch.optim.AdamW([*first.cuda().parameters(), *second.cuda().parameters()])
for _ in range(3):
    optimizer.zero_grad()
    hidden = first(torch.randn(96, 128, device="cuda"))
    marker()
    output = second(hidden)
    marker()
    loss = output.pow(2).mean()
    loss.backward()
    optimizer.step()
print(json.dumps({"loss": loss.item(), "weight": second.weight.data_ptr()}))
