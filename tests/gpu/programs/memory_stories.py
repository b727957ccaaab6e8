"""Holds and runs out of device memory. The argument names a case. It prints what the frameworks say of themselves."""

import json
import os
import subprocess
import sys

MIB = 1 << 20


def here():
    return f"{os.path.abspath(__file__)}:{sys._getframe(1).f_lineno}"


def tell(**facts):
    print(json.dumps(facts), flush=True)


def tell_pool(torch, **facts):
    tell(allocated=torch.cuda.memory_allocated(), reserved=torch.cuda.memory_reserved(), **facts)


def train(keeps=""):
    import torch

    layers = [torch.nn.Linear(256, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 256)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer, history = torch.optim.AdamW(model.parameters()), []
    for step in range(300):
        batch = torch.randn(32 + step * 37 % 64, 256, device="cuda")
        output, line = model(batch), here()
        loss, loss_line = output.square().mean(), here()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if keeps:
            history.append(loss if keeps == "loss" else output.detach())
    tell(loss=loss_line, output=line)


def run_out(torch, size):
    kept, kept_line = [torch.empty(50 * MIB, dtype=torch.uint8, device="cuda") for _ in range(3)], here()
    small = torch.ones(100, device="cuda")
    tell_pool(torch, kept=kept_line, count=len(kept), small=len(small))
    torch.empty(size, dtype=torch.uint8, device="cuda")


def fraction():
    import torch

    torch.cuda.set_per_process_memory_fraction(512 * MIB / torch.cuda.mem_get_info()[1])
    run_out(torch, 1024 * MIB)


def beside_others():
    """It asks for more than any device has, which takes nothing from other tests."""
    other = subprocess.Popen([sys.executable, __file__, "hold"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    other.stdout.readline()
    import cupy
    import jax
    import torch

    held = jax.numpy.ones(4).block_until_ready(), cupy.ones(80 * MIB, cupy.uint8), here()
    tell(other=other.pid, line=held[2])
    run_out(torch, 1 << 40)


def hold():
    import torch

    held = torch.empty(400 * MIB, dtype=torch.uint8, device="cuda")
    print(len(held), flush=True)
    sys.stdin.read()


def killed():
    import time

    import torch

    blocks, line = [torch.empty(size * MIB, dtype=torch.uint8, device="cuda") for size in (30, 70, 110)], here()
    del blocks[1]
    tell_pool(torch, line=line)
    time.sleep(1.5)
    os.kill(os.getpid(), 9)


def after_jax():
    """JAX takes its default share, and PyTorch finds too little."""
    del os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"]
    import jax

    jax.random.randint(jax.random.key(11), (), 0, 1000).block_until_ready()
    import torch

    tenth = torch.cuda.get_device_properties(0).total_memory // 10
    return [torch.zeros(tenth // 4, device="cuda") for _ in range(4)]


globals()[sys.argv[1]](*sys.argv[2:])
