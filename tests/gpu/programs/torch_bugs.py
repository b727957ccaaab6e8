"""`torch_bugs.py GROUP bug|fixed [csan]`: bugs that no call reports, each in a function of its own.

For each it prints the name, the lines, and whether PyTorch's own sanitizer has complained.
"""

import inspect
import json
import sys

import torch
import triton
import triton.language as tl
from torch.cuda import _sanitizer

GROUPS = {"order": [], "bounds": [], "uninit": []}
BUG = sys.argv[2] == "bug"
N = 1 << 16
main, side = torch.cuda.current_stream(), torch.cuda.Stream()
race, overrun, unwritten = (group.append for group in GROUPS.values())


def ready(*shape):
    made = torch.rand(shape or N, device="cuda")
    torch.cuda.synchronize()
    return made


def beside():
    """Switches to the other stream, which waits only in the fixed program."""
    if not BUG:
        side.wait_stream(main)
    return torch.cuda.stream(side)


@triton.jit
def doubled(source, target, count, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(target + places, 2 * tl.load(source + places, mask=places < count, other=1.3), mask=places < count)


# One kernel's overruns are one finding.
@triton.jit
def doubled_too(source, target, count, block: tl.constexpr):
    doubled(source, target, count, block)


@race
def read_after_write():
    x = ready().sin()
    with beside():
        return x.sum()


@race
def write_after_read():
    x = ready()
    y = x * 2
    with beside():
        x.zero_()
    return y


@race
def write_after_write():
    x = ready().fill_(1)
    with beside():
        x.add_(1)


@race
def matrix_product():
    x = ready(256, 256)
    y = x @ x
    with beside():
        return y @ x


@race
def convolution():
    image, weight = ready(8, 16, 32, 32), ready(16, 16, 3, 3)
    y = torch.conv2d(image, weight)
    with beside():
        weight.mul_(0.5)
    return y


@race
def out_argument():
    x, y = ready(), ready()
    torch.exp(x, out=y)
    with beside():
        return torch.cat([x, y])


@race
def list_of_tensors():
    tensors = [ready() for _ in range(3)]
    torch._foreach_add_(tensors, 1)
    with beside():
        return tensors[2].max()


@race
def view_with_gaps():
    column = ready(256, 256)[:, 3].fill_(2)
    with beside():
        return column + 1


@race
def indexed():
    table, rows = ready(256, 256), torch.arange(5, device="cuda")
    table.normal_()
    with beside():
        return table[rows]


@race
def copy_on_device():
    x, y = ready(), ready()
    y.copy_(x)
    with beside():
        x.copy_(y)


@race
def prefetch():
    host = torch.rand(N).pin_memory()
    batch = host.cuda(non_blocking=True)
    with beside():
        return batch.mean(), host


@race
def event_recorded_too_soon():
    x = ready()
    event = main.record_event()
    x.neg_()
    side.wait_event(event if BUG else main.record_event())
    with torch.cuda.stream(side):
        return x.abs()


@race
def gradient():
    weight = ready().requires_grad_()
    weight.square().sum().backward()
    with beside():
        return weight.grad.norm()


@race
def triton_kernel():
    x, y = ready(), ready()
    doubled[(N // 1024,)](x, y, N, 1024)
    with beside():
        return y.sum()


@race
def missing_record_stream():
    x = ready(3 * N)
    with torch.cuda.stream(side):
        y = x + 1
    if not BUG:
        x.record_stream(side)
    del x
    return y, torch.zeros(3 * N, device="cuda")


@race
def pinned_source_changed():
    host = torch.zeros(N).pin_memory()
    batch = host.cuda(non_blocking=True)
    if not BUG:
        main.synchronize()
    return batch, host.fill_(1)


@race
def graph_and_stream():
    x, graph = ready(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x.cos()
    graph.replay()
    with beside():
        return y.sum(), x, graph


@race
def graph_keeps_dead_table():
    table, graph = ready(5 * N), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = table.tanh()
    kept = None if BUG else table
    table = table * 2
    other = torch.full((5 * N,), -3.0, device="cuda")
    graph.replay()
    return y, kept, other, graph


@overrun
def past_the_mask():
    x, y = ready(1024), ready(1000)
    doubled[(1,)](x, y, 1024 if BUG else 1000, 1024)


@overrun
def into_the_next_tensor():
    x, y, victim = ready(1 << 20), ready(3 << 18), ready(3 << 18)
    doubled_too[(1024,)](x, y, len(y) + 8 * BUG, 1024)
    return victim


@unwritten
def accumulated():
    total = torch.empty(N, device="cuda") if BUG else torch.zeros(N, device="cuda")
    total += ready()


@unwritten
def last_row_left_out():
    rows = torch.empty(8, 100, device="cuda")
    for row in range(7 if BUG else 8):
        rows[row] = ready(100)
    return rows.sum()


@unwritten
def read_back():
    x = ready().new_empty(5)
    return (x if BUG else x.uniform_()).cpu()


@unwritten
def multiplied():
    weight = torch.empty_like(ready(64, 64))
    if not BUG:
        torch.nn.init.kaiming_uniform_(weight)
    return ready(64, 64) @ weight


if "csan" in sys.argv:
    _sanitizer.enable_cuda_sanitizer()
for case in GROUPS[sys.argv[1]]:
    lines, first = inspect.getsourcelines(case)
    has_complained = False
    try:
        results = case()
    except _sanitizer.CUDASanitizerErrors:
        has_complained = True
    torch.cuda.synchronize()
    print(json.dumps({"name": case.__name__, "first": first, "last": first + len(lines), "csan": has_complained}))
