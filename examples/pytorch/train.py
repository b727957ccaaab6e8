"""A toy model whose loss becomes NaN in step 3. docs/walkthrough-pytorch.md finds out why.

With `--fixed` it runs without the bug.
"""

import sys
from collections import OrderedDict

import torch
from torch import nn

EPSILON = 1e-6 if "--fixed" in sys.argv else 0.0


class FeedForward(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(8))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # The bug: a root has no derivative at 0.
        return (x * self.weight + EPSILON).sqrt()


torch.manual_seed(0)
blocks = nn.Sequential(*(nn.Sequential(OrderedDict(ffn=FeedForward())) for _ in range(6)))
model = nn.Sequential(OrderedDict(blocks=blocks)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(5):
    batch = torch.rand(4, 6, 8) + 0.5
    if step == 2:
        batch[2, 5, 3] = 0
    optimizer.zero_grad()
    loss = model(batch.cuda()).square().mean()
    loss.backward()
    optimizer.step()
    print(f"step {step}: loss {loss.item():.3f}")
