"""`torch_labels.py CASE`: programs whose launches the tests know by construction. They print the lines that matter."""

import json
import sys

import torch
from torch import nn


def here(name):
    print(json.dumps({name: f"{__file__}:{sys._getframe(1).f_lineno + 1}"}))


class Root(nn.Module):
    def forward(self, x):
        if not torch.compiler.is_compiling():
            here("root")
        return x.sqrt()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(64, 64)
        self.twins = nn.Sequential(*(nn.ReLU(inplace=True) for _ in range(2)))
        self.root = Root()

    def forward(self, x):
        return self.root(self.twins(self.first(x)))


def backward():
    """In step 2 one root is 0, and so is its gradient."""
    model, x, weights = nn.Sequential(Root()), torch.ones(4, 6, 8, device="cuda"), torch.ones(4, 6, 8, device="cuda")
    optimizer = torch.optim.SGD([x.requires_grad_()], lr=0)
    for step in range(3):
        if step == 2:
            x.data[2, 5, 3] = weights[2, 5, 3] = 0
        (model(x) * weights).sum().backward()
        optimizer.step()


def view():
    x = torch.arange(4 * 6 * 8, device="cuda", dtype=torch.float32).reshape(4, 6, 8)
    x[1:, ::2, 2:5].transpose(0, 2).neg_()


def graph():
    """The twins' launches have the same kernel and the same parameters."""
    model, x = Net().cuda().requires_grad_(False), torch.randn(32, 64, device="cuda")
    weight = torch.ones(64, device="cuda", requires_grad=True)
    optimizer, side = torch.optim.Adam([weight], capturable=True), torch.cuda.Stream()

    def step():
        optimizer.zero_grad()
        (model(x) * weight).sum().backward()
        optimizer.step()

    with torch.cuda.stream(side):
        step()
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured, stream=side):
        step()
    for _ in range(3):
        captured.replay()


def compiled():
    model = Net().cuda()
    model.twins = nn.ReLU()
    model(torch.ones(1, 64, device="cuda"))
    torch.compile(model)(torch.randn(32, 64, device="cuda")).sum().backward()


def scaled():
    model, scaler = Net().cuda(), torch.amp.GradScaler()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for factor in [float("inf"), 1, float("inf"), float("inf"), 1, 1]:
        torch.ones(3, device="cuda").cos()
        optimizer.zero_grad()
        scaler.scale(model.first(torch.ones(2, 64, device="cuda")).sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()


def ranges():
    x = torch.ones(3, device="cuda")
    for frame in range(3):
        with torch.cuda.nvtx.range(f"frame {frame}"), torch.cuda.nvtx.range("solve"), torch.cuda.nvtx.range("pressure"):
            x.cos()


def triton_fault():
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def poke(target, distance, value, WIDTH: tl.constexpr):
        tl.store(target + distance + tl.arange(0, WIDTH), value)

    data = torch.zeros(16, 8, dtype=torch.float16, device="cuda")
    poke[(1,)](data, 0, 1.5, WIDTH=16)
    here("launch")
    poke[(1,)](data, 5_000_000_000_000, 1.5, WIDTH=16)


globals()[sys.argv[1]]()
torch.cuda.synchronize()
