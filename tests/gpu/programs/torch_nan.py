"""`torch_nan.py CASE TYPE` makes one NaN between its last two markers, and lets it spread."""

import json
import sys

import torch
from torch_common import DTYPES, marker

ELEMENT = 1234
dtype = DTYPES[sys.argv[2]]
torch.manual_seed(0)


def positive(*shape, planted=None, at=ELEMENT):
    values = torch.rand(*shape) + 0.5
    if planted is not None:
        values.view(-1)[at] = planted
    return values.to(dtype).cuda()


def between_markers(work):
    marker()
    result = work()
    marker()
    return result


def forward():
    hidden = positive(256, 512, planted=-1) * 2
    return between_markers(hidden.sqrt)


def backward():
    """The forward pass is clean. The root's derivative divides 0 by 0."""
    weight = positive(256, 512, planted=0).requires_grad_()
    loss = (weight.sqrt() * positive(256, 512, planted=0)).sum()
    between_markers(loss.backward)
    return weight.grad


def large():
    """Too large for the marks of one launch, so its end is judged by counts. The check must find the far element."""
    hidden = torch.ones((3 << 30) // dtype.itemsize, dtype=dtype, device="cuda")
    far = hidden.numel() - 4096
    hidden[far + ELEMENT] = -1
    return between_markers(hidden.sqrt_)[far:]


def cublas():
    """Infinity times 0, in row 0 and column ELEMENT."""
    left = positive(2048, 256, planted=float("inf"), at=5)
    right = positive(256, 2048, planted=0, at=5 * 2048 + ELEMENT)
    return between_markers(lambda: left @ right)


def triton():
    from triton_root import root

    root(positive(256, 512))
    hidden = positive(256, 512, planted=-1) * 2
    return between_markers(lambda: root(hidden))


def graph():
    """The third replay makes the NaN. Its last node wipes it out, and only an integer tells of it."""
    source = positive(256, 512)

    def work():
        roots = between_markers((source * 2).sqrt)
        seen = roots.isnan()
        roots.nan_to_num_()
        return seen

    work()
    recorded = torch.cuda.CUDAGraph()
    with torch.cuda.graph(recorded):
        seen = work()
    recorded.replay()
    recorded.replay()
    source.copy_(positive(256, 512, planted=-1))
    recorded.replay()
    return torch.where(seen.cpu(), float("nan"), 0.0).cuda()


result = globals()[sys.argv[1]]()
spread = (result + 1).sum().item()
print(json.dumps({"nans": result.cpu().flatten().isnan().nonzero().flatten().tolist()[:9]}))
