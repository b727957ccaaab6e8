"""`train.py plain|anomaly|profiler`: times the training of a small language model, which is bound by the host."""

import sys
import time
from contextlib import ExitStack

import torch
from torch import nn

WORDS, WIDTH, TIMED = 4096, 384, 40

blocks = [nn.TransformerEncoderLayer(WIDTH, 6, 4 * WIDTH, activation="gelu", batch_first=True) for _ in range(4)]
model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *blocks, nn.Linear(WIDTH, WORDS)).to("cuda", torch.bfloat16)
text = torch.randint(WORDS, (8, 257), device="cuda")
adam = torch.optim.Adam(model.parameters(), lr=1e-4)


def train(steps: int) -> float:
    begun = time.perf_counter()
    for _ in range(steps):
        nn.functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten()).backward()
        adam.step()
        adam.zero_grad()
    torch.cuda.synchronize()
    return (time.perf_counter() - begun) / steps


train(3)
with ExitStack() as peers:
    if sys.argv[1] != "plain":
        peers.enter_context(torch.profiler.profile() if sys.argv[1] == "profiler" else torch.autograd.detect_anomaly())
    print(f"{train(TIMED) * 1e3:.2f} ms/step")
