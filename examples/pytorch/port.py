"""A model in f32 and, with `--port`, its faulty port to bf16. docs/walkthrough-pytorch.md finds the fault."""

import sys
from collections import OrderedDict

import torch
from torch import nn

IS_PORT = "--port" in sys.argv
WIDTH = 256


class Norm(nn.Module):  # type: ignore[misc]
    def __init__(self, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.float()
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.epsilon)


def layer(number: int) -> nn.Module:
    # The bug: the port has a wrong constant in one layer.
    epsilon = 1.0 if IS_PORT and number == 2 else 1e-6
    return nn.Sequential(OrderedDict(linear=nn.Linear(WIDTH, WIDTH), activation=nn.GELU(), norm=Norm(epsilon)))


torch.manual_seed(0)
model = nn.Sequential(OrderedDict(layers=nn.Sequential(*map(layer, range(4))))).cuda()
batch = torch.randn(64, WIDTH).cuda()
with torch.no_grad(), torch.autocast("cuda", torch.bfloat16, enabled=IS_PORT):
    print(f"mean output: {model(batch).cpu().mean():.4f}")
