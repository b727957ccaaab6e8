"""`torch_faults.py NAME`: a fault or a hang among many queued launches. The guilty lines end with a comment."""

import os
import signal
import sys
import threading

import torch
import triton
import triton.language as tl


def busy():
    x = torch.rand(512, 512, device="cuda")
    for _ in range(200):
        x = (x @ x).tanh()
    return x


@triton.jit
def spread(target, stride, block: tl.constexpr):
    tl.store(target + tl.arange(0, block) * stride, tl.load(target + tl.arange(0, block) * stride))  # inside
    tl.debug_barrier()


def lookup():
    table, words = torch.nn.Embedding(1000, 64).cuda(), torch.arange(128, device="cuda").view(8, 16)
    words[2, 5] = 1000
    busy()
    table(words)  # guilty lookup
    busy()


def graphed():
    table, words = torch.nn.Embedding(1000, 64).cuda(), torch.arange(128, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        table(words + 1).tanh()  # guilty graphed
    words[5] = 999
    graph.replay()


def wild():
    target = torch.zeros(1024, device="cuda")
    busy()
    spread[(1,)](target, 1 << 36, 128)  # guilty wild
    busy()


def hang():
    busy().sum().item()
    threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGKILL)).start()
    torch.cuda._sleep(10_000_000_000)  # guilty hang
    torch.ones(9, device="cuda").add_(1)


busy()
globals()[sys.argv[1]]()
torch.cuda.synchronize()
